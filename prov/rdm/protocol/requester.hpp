#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// The initiator's side of served operations: atomics, and RMA that the target must see or that the
// link cannot carry out. An operation goes as one request for each packet's worth. The Responder
// replies to those that fetch and to the last, in the order of the requests.
class Requester : Protocol {
 public:
  Requester(Flow& flow, Reporter& reporter) noexcept : Protocol(flow, reporter) {}

  // Whether no link reaches one of its regions, or could show that a write is visible on a GPU.
  static bool must_take(const Context& rma) noexcept {
    const std::span<const Segment> parts = rma.access->remote.all();
    const uint64_t least = !awaits_delivery(rma) ? kFirstServedKey
                           : parts.size() == 1   ? kFirstWriteOnlyKey
                                                 : kFirstUnlistedKey;
    return std::ranges::any_of(parts, [=](const Segment& part) { return part.key >= least; });
  }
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
  bool wait_for_share(Context& operation) noexcept;
  void on_share_reply(Context& operation, Request::Result result, Bytes share) noexcept;
  bool send(const Context& operation, Request& request) noexcept;

  List<Context> requested_;     // operations whose requests have all been sent
  Context* partial_ = nullptr;  // one of which some have, and which is still in the backlog
  uint16_t replies_due_ = 0;
  uint16_t rma_count_ = 0;
  uint32_t shared_bytes_ = 0;  // of the one request that is under way, if that has a share
};

}  // namespace weft::rdm
