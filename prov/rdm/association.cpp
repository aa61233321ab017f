#include "prov/rdm/association.hpp"

namespace weft::rdm {

Association::Association(const Shared& shared, Channel& channel, const PeerName& peer,
                         const Source& source)
    : flow_(shared.scheduler, *this, peer),
      source_(source),
      reporter_(shared.reporter),
      channel_(channel),
      eager_(flow_, reporter_, ids_),
      rendezvous_sender_(flow_, reporter_, ids_),
      rendezvous_receiver_(flow_, reporter_),
      rma_(flow_, reporter_),
      requester_(flow_, reporter_),
      responder_(flow_, reporter_, shared.target) {}

void Association::step(AssociationInput input) noexcept {
  state_ = transition(state_, input);
  flow_.open_fast_path(is_ready());
  flow_.schedule();
}

void Association::attach(Held& held, Link& link, size_t sent_early) noexcept {
  link.user = this;
  flow_.attach(link, sent_early);
  for (size_t sent = std::min(sent_early, backlog_.take_early_count()); sent != 0; --sent) {
    Context& inject = *backlog_.pop_front();
    count_message(reporter_.counters.sent_eager, inject.capacity);
    reporter_.finish(held, inject);
  }
  step(AssociationInput::kLinkUp);
}

bool Association::start(Held& held, Context& operation) noexcept {
  if (!starts_operations() || ((operation.flags & FI_FENCE) != 0 && !transmits_done()))
    return false;
  operation.flags &= ~FI_FENCE;
  switch (operation.kind) {
    case OpKind::kSend:
      return operation.capacity <= flow_.limits().eager_size
                 ? eager_.start(held, operation)
                 : rendezvous_sender_.start(held, operation);
    case OpKind::kRma: return start_rma(held, operation);
    case OpKind::kRdma: return rma_.start(operation);
    default: return requester_.start(operation);
  }
}

// What the link cannot carry out goes through the target's CPU.
bool Association::start_rma(Held& held, Context& operation) noexcept {
  if (flow_.limits().peer_serves_rma) return requester_.start(operation);
  if (requester_.has_rma()) return false;
  rma_.prepare(operation);
  if (operation.status == Status::kOk) return start(held, operation);
  reporter_.finish(held, operation);
  return true;
}

void Association::enqueue(Context& operation) noexcept {
  if (state_ == State::kConnecting) {
    send_early(operation);
  } else {
    reporter_.counters.credit_stalls += flow_.has_credits() ? 0 : 1;
    flow_.open_fast_path(false);
    flow_.schedule();
  }
  backlog_.push_back(operation);
}

// Any send but a plain inject has a completion to wait for, so its application will call again.
void Association::send_early(const Context& send) noexcept {
  const uint64_t telling = FI_INJECT | FI_COMPLETION | FI_FENCE | kRemoteLevels;
  if (send.kind != OpKind::kSend || (send.flags & telling) != FI_INJECT) return;
  if (!backlog_.can_send_early()) return;
  static_cast<void>(attempt([&] {
    std::vector<std::byte> packet(sizeof(Header) + send.capacity);
    header_of(Op::kEager, send).write_to(packet.data());
    gather(packet.data() + sizeof(Header), send.iovs());
    if (channel_.send_early(flow_.peer(), std::move(packet))) backlog_.count_early();
  }));
}

// Only the receiver knows whether a message that has left has met a receive.
bool Association::cancel(Held& held, const void* user) {
  if (Context* queued = backlog_.find_cancellable(user)) {
    reporter_.finish(held, backlog_.remove(*queued), Status::kCanceled);
    return true;
  }
  const auto has_context = [user](const Context& send) { return send.user == user; };
  const Context* send = rendezvous_sender_.unmatched().find(has_context);
  if (send == nullptr) send = eager_.unmatched().find(has_context);
  if (send != nullptr) flow_.queue_control({.op = Op::kCancel, .id = send->id});
  return send != nullptr;
}

void Association::on_packet(Held& held, const Header& header, Bytes payload) {
  switch (header.op) {
    case Op::kAck: return eager_.on_packet(held, header);
    case Op::kFin:
    case Op::kCts: return rendezvous_sender_.on_packet(held, header);
    case Op::kData: return rendezvous_receiver_.on_packet(payload);
    case Op::kWriteNotice: return rma_.on_packet(source_, header);
    case Op::kRequest: return responder_.on_packet(source_, header, payload);
    case Op::kReply: return requester_.on_packet(held, header, payload);
    case Op::kClose: return step(AssociationInput::kCloseReceived);
    case Op::kCredit: return;
    default: flow_.reject("a malformed packet");
  }
}

void Association::on_completed(Held& held) noexcept {
  while (Context* operation = flow_.link().take_completed()) {
    if (const Status status = operation->status; status != Status::kOk)
      flow_.fail(status == Status::kCanceled ? Status::kConnectionReset : status);
    switch (operation->kind) {
      case OpKind::kEagerSend: eager_.on_completed(held, *operation); break;
      case OpKind::kRendezvousSend: rendezvous_sender_.on_completed(held, *operation); break;
      case OpKind::kReceive: rendezvous_receiver_.on_completed(held, *operation); break;
      case OpKind::kRdma: rma_.on_completed(held, *operation); break;
      default:
        WEFT_ASSERT(operation->kind == OpKind::kClose, "a link gave back what it never took");
        if (operation->status == Status::kOk) step(AssociationInput::kCloseArrived);
        held.free_context(*operation);
    }
  }
}

// What the peer is waiting for comes first.
bool Association::flush(Held& held) noexcept {
  bool done = true;
  if (flow_.has_link() && !flow_.failed() && !has_ended()) {
    flow_.begin_flush();
    done = responder_.flush();
    done = eager_.flush(held) && done;
    done = rendezvous_receiver_.flush(held) && done;
    done = rendezvous_sender_.flush() && done;
    done = flush_backlog(held) && done;
    done = rendezvous_sender_.flush_data() && done;
    done = flush_close(held) && done;
    done = flow_.end_flush() && done;
    eager_.on_flushed(held);
  }
  if (flow_.failed()) step(AssociationInput::kFailure);
  if (has_ended()) flow_.fail(Status::kConnectionReset);
  return done;
}

bool Association::flush_backlog(Held& held) noexcept {
  while (Context* next = backlog_.pop_front()) {
    if (start(held, *next)) continue;
    backlog_.push_front(*next);
    return false;
  }
  flow_.open_fast_path(is_ready());
  return true;
}

bool Association::flush_close(Held& held) noexcept {
  if (state_ == State::kDraining || state_ == State::kPeerClosed) {
    if (!transmits_done() || !backlog_.empty()) return false;
    Context* close = nullptr;
    if (attempt([&] { close = &held.alloc_context({}); }) != Status::kOk) return false;
    close->kind = OpKind::kClose;
    flow_.send({.header = {.op = Op::kClose}, .completes = close})
        ? step(AssociationInput::kCloseSent)
        : held.free_context(*close);
  }
  return state_ == State::kOpen || state_ == State::kHalfClosed;
}

bool Association::transmits_done() const noexcept {
  return eager_.idle() && rendezvous_sender_.idle() && rma_.idle() && requester_.idle();
}

bool Association::drain() noexcept {
  if (!flow_.has_link() || flow_.failed()) return backlog_.empty();
  const bool arrived = flow_.check(flow_.link().drain());
  return arrived && backlog_.empty() && !flow_.has_control() && !eager_.owes_acks() &&
         !rendezvous_receiver_.owes_fins() && responder_.idle();
}

bool Association::take_activity() noexcept {
  const uint64_t now = flow_.activity();
  return std::exchange(activity_, now) != now;
}

void Association::abort(Held& held) noexcept {
  eager_.abort(held);
  rendezvous_receiver_.abort(held);
  rendezvous_sender_.abort(held);
  requester_.abort(held);
  if (state_ != State::kBroken) return;
  while (Context* queued = backlog_.pop_front())
    reporter_.fail(held, *queued, flow_.status_for(*queued));
}

void Association::list_waits(WaitList& waits) {
  using Kind = Wait::Kind;
  if (!flow_.has_link()) return waits.add_all(source_, Kind::kConnection, backlog_.all());
  waits.add_all(source_, flow_.has_credits() ? Kind::kQueue : Kind::kCredits, backlog_.all());
  eager_.list_waits(waits, source_);
  rendezvous_sender_.list_waits(waits, source_);
  rendezvous_receiver_.list_waits(waits, source_);
  requester_.list_waits(waits, source_);
  waits.add_all(source_, Kind::kDevice, flow_.link().pending());
}

}  // namespace weft::rdm
