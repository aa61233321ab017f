#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// The initiator's side of served operations: atomics, and RMA that the target must see or that the
// link cannot carry out. An operation goes as one request for each packet's worth. The Responder
// replies to those that fetch and to the last, in the order of the requests.
class Requester : Protocol {
 public:
  Requester(Flow& flow, Reporter& reporter) noexcept : Protocol(flow, reporter) {}

  bool start(Context& operation) noexcept;
  void on_packet(Held& held, const Header& reply, Bytes fetched) noexcept;

  bool idle() const noexcept { return requested_.empty(); }
  // Whether any of its operations is RMA, which the link's own RMA must not overtake.
  bool has_rma() const noexcept { return rma_count_ != 0; }
  void abort(Held& held) noexcept { give_up(held, requested_); }
  void list_waits(WaitList& waits, const Source& peer) {
    waits.add_all(peer, Wait::Kind::kReply, requested_);
  }

 private:
  Request next_request(const Context& operation) const noexcept;
  bool send(const Context& operation, const Request& request) noexcept;

  List<Context> requested_;     // operations whose requests have all been sent
  Context* partial_ = nullptr;  // one of which some have, and which is still in the backlog
  uint32_t replies_due_ = 0;
  uint32_t rma_count_ = 0;
};

}  // namespace weft::rdm
