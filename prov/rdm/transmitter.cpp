#include "prov/rdm/transmitter.hpp"

#include "core/transfer_ops.hpp"
#include "util/backoff.hpp"

namespace weft::rdm {
namespace {

fi_weft_traffic& traffic_of(fi_weft_counters& counters, uint64_t access_flags) noexcept {
  if ((access_flags & FI_ATOMIC) != 0) return counters.atomics;
  return (access_flags & FI_READ) != 0 ? counters.reads : counters.writes;
}

Context& make_operation(Held& held, const Transfer& transfer, const Access* access) {
  Context& operation =
      access != nullptr ? held.alloc_context(transfer, *access) : held.alloc_context(transfer);
  operation.kind = access == nullptr                   ? OpKind::kSend
                   : (transfer.flags & FI_ATOMIC) != 0 ? OpKind::kAtomic
                                                       : OpKind::kRma;
  if (transfer.device == nullptr) return operation;
  operation.device = std::move(*transfer.device);
  if (access != nullptr) operation.access->may_share = true;
  return operation;
}

// Afterwards only the results of an atomic may be in device memory.
Status keep_copy(Context& inject) noexcept {
  inject.keep_copy();
  const Status status = inject.device ? inject.device->status() : Status::kOk;
  if ((inject.flags & FI_READ) == 0) inject.device.reset();
  return status;
}

}  // namespace

Status Transmitter::send(Held& held, const Transfer& transfer) {
  return submit(held, transfer, nullptr);
}

Status Transmitter::access(Held& held, const Transfer& transfer, const Access& access) {
  const Status status = submit(held, transfer, &access);
  if (status == Status::kOk)
    count_message(traffic_of(engine_.reporter().counters, transfer.flags), access.size);
  return status;
}

Status Transmitter::submit(Held& held, const Transfer& transfer, const Access* access) {
  const Status fits =
      check_size(total_size(transfer.iovs), transfer.flags, kInjectSize, kMaxMessage);
  if (fits != Status::kOk) return fits;
  Peer* peer = engine_.peers().find(transfer.address);
  if (peer != nullptr && !can_skip_poll(*peer)) peer = poll_for(held, transfer);
  if (peer == nullptr) return Status::kInvalid;
  if (peer->current == nullptr) {
    if (const Status status = engine_.router().connect(*peer); status != Status::kOk) return status;
  }
  if (peer->current->backlog().size() >= backlog_limit_) return Status::kAgain;

  Context& operation = make_operation(held, transfer, access);
  if (!engine_.reporter().tx().observes(operation.flags)) operation.flags &= ~kRemoteLevels;
  if ((operation.flags & FI_INJECT) != 0) {
    if (const Status status = keep_copy(operation); status != Status::kOk)
      return held.free_context(operation), status;
  } else if (operation.kind == OpKind::kRma && takes_descriptors_ &&
             transfer.descriptors != nullptr) {
    std::copy_n(transfer.descriptors, transfer.iovs.size(), operation.access->descriptors.begin());
  }
  start_or_enqueue(held, *peer->current, operation);
  return Status::kOk;
}

// Whatever an operation would wait for, only a poll brings it, and clients do not always make one.
// A poll also replaces a link that is known to have broken.
bool Transmitter::can_skip_poll(const Peer& peer) const noexcept {
  Association* to = peer.current;
  const Association* batching = engine_.peers().batching();
  return to != nullptr && (batching != nullptr ? to == batching : to->is_ready()) &&
         to->flow().is_up() && !to->flow().link().is_breaking();
}

// An inject's application may not call again, so it must not be left waiting for a kClose to
// arrive. That normally takes microseconds. A poll may forget the peer, so it is looked up anew.
Peer* Transmitter::poll_for(Held& held, const Transfer& transfer) {
  using State = Association::State;
  constexpr std::chrono::milliseconds kLongestWait{100};
  Peer* peer = nullptr;
  const auto is_clear = [&] {
    engine_.poll(held);
    peer = engine_.peers().find(transfer.address);
    Association* to = peer != nullptr ? peer->current : nullptr;
    return (transfer.flags & FI_INJECT) == 0 || to == nullptr || !to->backlog().empty() ||
           (to->state() != State::kCloseSent && to->state() != State::kBothSent);
  };
  if (!is_clear()) poll_until(Deadline(kLongestWait), is_clear);
  return peer;
}

void Transmitter::start_or_enqueue(Held& held, Association& to, Context& operation) {
  const bool more = (operation.flags & FI_MORE) != 0;
  const bool ready = to.is_ready();
  if (ready && !more && to.start(held, operation)) return engine_.router().upkeep().request_ticks();
  const bool unobstructed = ready || &to == engine_.peers().batching();
  to.enqueue(operation);
  if (unobstructed && more && to.backlog().size() < to.flow().limits().batch_length)
    return engine_.peers().set_batching(&to);
  // A link that is being made may have come up too soon to take a copy of the send along.
  if (unobstructed || to.state() == Association::State::kConnecting) engine_.poll(held);
}

void Transmitter::post_held(Held& held) {
  if (engine_.peers().batching() != nullptr) engine_.flush(held);
}

// An operation that is past cancelling ends as it would have.
void Transmitter::cancel(Held& held, const void* user) {
  bool found = false;
  engine_.peers().for_each_association(
      [&](Association& association) { found = found || association.cancel(held, user); });
  if (found) engine_.poll(held);
}

}  // namespace weft::rdm
