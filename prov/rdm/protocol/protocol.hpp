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
//   on_completed  takes back an operation whose work the link has done
//   flush         sends what is due, and returns whether nothing is left to send
//   idle          says whether all of its operations have ended
//   abort         ends all of its operations, once the link has closed
class Protocol {
 protected:
  Protocol(Flow& flow, Reporter& reporter) noexcept : flow_(flow), reporter_(reporter) {}

  // Ends an operation that the link has given back, with or without its work done.
  void finish_after_link(Held& held, Context& operation) noexcept {
    operation.status == Status::kOk ? reporter_.finish(held, operation) : give_up(held, operation);
  }
  // These end operations that the flow's failure has cut short.
  void give_up(Held& held, Context& operation) noexcept {
    reporter_.fail(held, operation, flow_.status_for(operation));
  }
  void give_up(Held& held, List<Context>& operations) noexcept {
    while (Context* operation = operations.pop_front()) give_up(held, *operation);
  }

  Flow& flow_;
  Reporter& reporter_;
};

}  // namespace weft::rdm
