#pragma once

#include "prov/verbs/channel/handover.hpp"
#include "prov/verbs/channel/queue_pair.hpp"
#include "prov/verbs/channel/routes.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/thread_domain.hpp"

namespace weft::verbs::channel {

// A queue pair, with what it takes to connect one. All that it adds is under the CmService's mutex.
struct CmLink : QueuePair, CmHandler {
  enum class State : uint8_t { kDialing, kPaused, kAccepting, kHandingOver, kEstablished, kLost };

  bool is_attempt() const noexcept { return state < State::kEstablished; }
  // Whether the completion is of this queue pair, before it has been announced.
  bool is_source_of(const ibv_wc& completion, const Rail& rail) const noexcept {
    return is_attempt() && !handover && qp != nullptr && qp->qp_num == completion.qp_num &&
           qp->context == rail.device().context &&
           (!own_receives || SendQueue::is_send(completion) || own_receives->owns(completion));
  }
  // Gives up all that belongs to one attempt to connect.
  void drop_qp() noexcept {
    id = {};
    qp = nullptr;
    own_receives.reset();
    thread_domain.reset();
    handover.reset();
  }

  State state = State::kDialing;
  bool outbound = false;
  bool awaits_iwarp_reply = false;
  Route route;
  Hello theirs{};
  ibv_qp* qp = nullptr;
  std::unique_ptr<Handover> handover;
  std::unique_ptr<ThreadDomain> thread_domain;  // null for most
  CmId id;

 protected:
  ~CmLink() = default;
};

}  // namespace weft::verbs::channel
