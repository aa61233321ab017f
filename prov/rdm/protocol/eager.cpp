#include "prov/rdm/protocol/eager.hpp"

namespace weft::rdm {

bool Eager::start(Held& held, Context& send) noexcept {
  Packet packet{header_of(Op::kEager, send), send.iovs(), send.capacity};
  SmallVector<iovec> staged;
  if (send.device) {
    if (!flow_.has_credits()) return false;
    if (!find_payload(send, send.capacity, 0, send.capacity, staged))
      return reporter_.finish(held, send), true;
    packet.payload = staged.all();
  }
  const bool wants_ack = (send.flags & kProcessLevels) != 0;
  const bool wants_arrival = !wants_ack && (send.flags & FI_TRANSMIT_COMPLETE) != 0;
  if (wants_ack) {
    if (const Status status = attempt([&] { ids_.assign(send); }); status != Status::kOk) {
      reporter_.finish(held, send, status);
      return true;
    }
    packet.header.id = send.id;
    packet.header.flags |=
        (send.flags & FI_MATCH_COMPLETE) != 0 ? Header::kAckOnMatch : Header::kAckOnArrival;
  } else if (wants_arrival) {
    if (flow_.limits().completes_on_arrival) packet.completes = &send;
    packet.header.flags |= Header::kNotReported;
  }
  if (!flow_.send(packet)) {
    if (wants_ack) ids_.erase(send);
    return false;
  }

  send.device.reset();
  send.kind = OpKind::kEagerSend;
  count_message(reporter_.counters.sent_eager, send.capacity);
  if (wants_ack) {
    awaiting_ack_.push_back(send);
  } else if (packet.completes != nullptr) {
    ++with_link_;
  } else if (wants_arrival) {
    confirmation_due_.push_back(send);
    if (!flush_confirmations()) flow_.schedule_and_wake();
  } else {
    flow_.is_flushing() ? in_flush_.push_back(send) : reporter_.finish(held, send);
  }
  return true;
}

bool Eager::flush_confirmations() noexcept {
  while (Context* send = confirmation_due_.pop_front()) {
    if (!flow_.is_up() || !flow_.check(flow_.link().confirm(*send)))
      return confirmation_due_.push_front(*send), false;
    ++with_link_;
  }
  return true;
}

void Eager::on_flushed(Held& held) noexcept {
  while (Context* send = in_flush_.pop_front()) reporter_.finish(held, *send);
}

void Eager::on_completed(Held& held, Context& send) noexcept {
  --with_link_;
  send.status == Status::kOk ? reporter_.finish(held, send) : give_up(held, send);
}

void Eager::on_packet(Held& held, const Header& ack) noexcept {
  Context* send = ids_.find(ack.id, OpKind::kEagerSend);
  if (send == nullptr) return flow_.reject("an acknowledgement of no message");
  ids_.erase(*send);
  awaiting_ack_.remove(*send);
  const Status status = status_of(ack.data);
  status == Status::kRemoteIo ? reporter_.fail(held, *send, status)
                              : reporter_.finish(held, *send, status);
}

void Eager::acknowledge(Context& receive) noexcept {
  ack_due_.push_back(receive);
  flow_.schedule();
}

void Eager::throttle_peer(bool throttle) noexcept {
  if (std::exchange(throttles_peer_, throttle) == throttle) return;
  peer_knows_ = !peer_knows_;
  flow_.schedule();
}

bool Eager::flush(Held& held) noexcept {
  peer_knows_ = peer_knows_ || flow_.send({{.op = Op::kThrottle, .data = throttles_peer_}});
  while (owes_acks()) {
    const Context& receive = ack_due_.front();
    const bool has_failed = receive.device && receive.device->status() != Status::kOk;
    if (!flow_.send(
            {{.op = Op::kAck, .id = receive.id, .data = has_failed ? kNotReceived : kReceived}}))
      break;
    reporter_.finish(held, *ack_due_.pop_front());
  }
  return flush_confirmations() && !owes_acks() && peer_knows_;
}

// The receives have their data. Only the sender will not hear of it.
void Eager::abort(Held& held) noexcept {
  while (Context* receive = ack_due_.pop_front()) reporter_.finish(held, *receive);
  give_up(held, awaiting_ack_);
  give_up(held, confirmation_due_);
}

void Eager::list_waits(WaitList& waits, const Source& peer) {
  waits.add_all(peer, Wait::Kind::kAnswer, awaiting_ack_);
  waits.add_all(peer, Wait::Kind::kQueue, confirmation_due_);
  waits.add_all(peer, Wait::Kind::kCredits, ack_due_);
}

}  // namespace weft::rdm
