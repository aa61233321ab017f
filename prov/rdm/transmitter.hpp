#pragma once

#include "prov/rdm/engine.hpp"

namespace weft::rdm {

// The calls that send, write, read and do atomics, up to the point where an association has the
// operation.
class Transmitter {
 public:
  Transmitter(Engine& engine, size_t backlog_limit, bool takes_descriptors = false) noexcept
      : engine_(engine), backlog_limit_(backlog_limit), takes_descriptors_(takes_descriptors) {}

  // The fast path: a message that can leave at once needs no operation. False for any other.
  [[gnu::always_inline]] bool send_at_once(Held& /*held*/, const Transfer& transfer) noexcept {
    if (transfer.iovs.size() != 1 || transfer.device != nullptr ||
        (transfer.flags & (kRemoteLevels | FI_FENCE | FI_MORE)) != 0)
      return false;
    const iovec payload = transfer.iovs[0];
    Engine& engine = engine_;
    Association* to = engine.peers().find_at_once(transfer.address);
    if (to == nullptr || !to->flow().can_inject(payload.iov_len, (transfer.flags & FI_INJECT) != 0))
        [[unlikely]] {
      return false;
    }
    if (!to->flow().inject(
            Header::for_message(Op::kEager, transfer.flags, transfer.tag, transfer.data), payload))
      return false;
    count_message(engine.reporter().counters.sent_inline, payload.iov_len);
    engine.reporter().tx().report_sent(transfer.user, transfer.flags);
    return true;
  }

  Status send(Held& held, const Transfer& transfer);
  Status access(Held& held, const Transfer& transfer, const Access& access);
  // Posts what FI_MORE has held back.
  void post_held(Held& held);
  void cancel(Held& held, const void* user);

 private:
  Status submit(Held& held, const Transfer& transfer, const Access* access);
  bool can_skip_poll(const Peer& peer) const noexcept;
  Peer* poll_for(Held& held, const Transfer& transfer);
  void start_or_enqueue(Held& held, Association& to, Context& operation);

  Engine& engine_;
  size_t backlog_limit_;
  bool takes_descriptors_;
};

}  // namespace weft::rdm
