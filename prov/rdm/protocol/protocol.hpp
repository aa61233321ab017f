#pragma once

#include "prov/rdm/flow.hpp"
#include "prov/rdm/operation.hpp"
#include "prov/rdm/reporter.hpp"
#include "prov/rdm/wait_list.hpp"

namespace weft::rdm {

// The base of each protocol's share of an association. They have these calls, as far as they need
// them:
//
//   start         begins an operation that is on no list. False if it, or its rest, has to wait
//   on_packet     handles one of the protocol's packets. It throws only if memory has run out
//   on_completed  takes back an operation from the link
//   on_link_closed
//                 has its operations go on without what died with a link
//   flush         sends what is due, and returns whether nothing is left to send
//   idle          says whether all of its operations have ended
//   abort         ends all of its operations, once the flow has failed and its links have closed
class Protocol {
 protected:
  Protocol(Flow& flow, Reporter& reporter) noexcept : flow_(flow), reporter_(reporter) {}

  static bool is_at_fault(const Context& operation, const Outcome& outcome) noexcept {
    return operation.access->first_work <= outcome.faulty &&
           outcome.faulty <= operation.access->last_work;
  }
  // These end operations that the flow's failure has cut short.
  void give_up(Held& held, Context& operation) noexcept {
    reporter_.fail(held, operation,
                   operation.status != Status::kOk ? operation.status : flow_.error());
  }
  void give_up(Held& held, List<Context>& operations) noexcept {
    while (Context* operation = operations.pop_front()) give_up(held, *operation);
  }

  Flow& flow_;
  Reporter& reporter_;
};

}  // namespace weft::rdm
