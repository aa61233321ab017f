#include "prov/rdm/association.hpp"

#include "core/log.hpp"

namespace weft::rdm {

Association::Association(const Shared& shared, Channel& channel, const PeerName& peer,
                         const Source& source)
    : flow_(shared.scheduler, *this, peer),
      source_(source),
      reporter_(shared.reporter),
      recovery_(flow_, channel),
      eager_(flow_, reporter_, ids_),
      rendezvous_sender_(flow_, reporter_, ids_),
      rendezvous_receiver_(flow_, reporter_),
      rma_(flow_, reporter_, shared.order),
      requester_(flow_, reporter_),
      responder_(flow_, reporter_, shared.target) {}

void Association::step(AssociationInput input) noexcept {
  state_ = transition(state_, input);
  open_fast_path();
  flow_.schedule();
}

void Association::attach(Held& held, const Event& event) noexcept {
  event.link->user = this;
  flow_.attach(*event.link, event.sent_early);
  recovery_.on_link(event.association);
  if (flow_.limits().needs_introduction) owes_introduction_ = true;
  size_t sent = event.sent_early;
  if (sent != 0 && turn_owed_ != 0) --sent, turn_owed_ = 0;
  for (sent = std::min(sent, backlog_.take_early_count()); sent != 0; --sent) {
    Context& inject = *backlog_.pop_front();
    count_message(reporter_.counters.sent_eager, inject.capacity);
    reporter_.finish(held, inject);
  }
  step(AssociationInput::kLinkUp);
}

void Association::on_link_closed(Held& held, Link& link) noexcept {
  if (Stripes* stripes = flow_.stripes()) stripes->on_closed(held, link), flow_.drop_stripes();
  if (!flow_.on_closed(link)) return;
  const Outcome outcome = link.outcome();
  work_ended_ += rma_.on_link_closed(held, outcome) ? 1 : 0;
  work_ended_ += rendezvous_receiver_.on_link_closed(outcome) ? 1 : 0;
  rendezvous_sender_.on_link_closed(held);
}

void Association::on_side_event(Held& held, const Event& event) {
  Stripes* stripes = flow_.stripes();
  if (stripes == nullptr) return;
  if (event.kind == Event::Kind::kBroken) stripes->on_broken(*event.link);
  if (event.kind == Event::Kind::kClosed) stripes->on_closed(held, *event.link);
  if (event.kind == Event::Kind::kPacket &&
      (event.packet.size() < sizeof(Header) ||
       !stripes->on_offer(*event.link, Header::of(event.packet),
                          event.packet.subspan(sizeof(Header))))) {
    flow_.reject("a malformed offer");
  }
  flow_.heed_stripes();
  flow_.schedule();
}

void Association::relink() noexcept {
  step(AssociationInput::kLinkLost);
  if (flow_.failed() || has_ended()) return;
  const bool stuck = !flow_.resends().empty() || !rma_.idle();
  const uint64_t progress = stuck ? flow_.position() + work_ended_ : ~flow_.links_had();
  const Status status = attempt([&] {
    recovery_.relink(progress,
                     recovery_.wants_handover() ? make_handover() : std::vector<std::byte>());
  });
  if (status != Status::kOk) flow_.fail(status);
}

bool Association::start(Held& held, Context& operation) noexcept {
  if (!starts_operations() || ((operation.flags & FI_FENCE) != 0 && !transmits_done()))
    return false;
  if (!flush_turn()) return false;
  operation.flags &= ~FI_FENCE;
  switch (operation.kind) {
    case OpKind::kSend:
      return eager_.takes(operation) ? eager_.start(held, operation)
                                     : rendezvous_sender_.start(held, operation);
    case OpKind::kRma: return start_rma(held, operation);
    case OpKind::kCollective: return start_collective(held, operation);
    default: return requester_.start(operation);
  }
}

bool Association::start_collective(Held& held, Context& send) noexcept {
  if (send.capacity > flow_.limits().eager_size) return rendezvous_sender_.start(held, send);
  if (!flow_.send({header_of(Op::kCollective, send), send.iovs(), send.capacity})) return false;
  reporter_.finish_any(held, send, Status::kOk);
  return true;
}

// What the link cannot carry out goes through the target's CPU.
bool Association::start_rma(Held& held, Context& operation) noexcept {
  if (flow_.limits().peer_serves_rma || Requester::must_take(operation))
    return requester_.start(operation);
  if (flow_.limits().asks_for_keys) {
    const Status keys = flow_.link().await_keys(*operation.access);
    if (keys == Status::kAgain) return false;
    if (keys == Status::kNoMemory) return requester_.start(operation);
  }
  if (requester_.has_rma()) return false;
  rma_.prepare(operation);
  if (operation.status != Status::kOk) return reporter_.finish(held, operation), true;
  if (operation.kind == OpKind::kServed) return requester_.start(operation);
  if (!rma_.start(held, operation)) {
    flow_.open_fast_path(false);
    flow_.scheduler().add_and_wake(*this);
  }
  return true;
}

void Association::enqueue(Context& operation) noexcept {
  operation.order = flow_.phase() <= Flow::Phase::kBroken ? flow_.links_had() : 0;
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
    if (turn_owed_ != 0 && backlog_.empty()) {
      std::vector<std::byte> follows(sizeof(Header));
      Header{.op = Op::kFollows, .data = turn_owed_}.write_to(follows.data());
      if (!recovery_.channel().send_early(flow_.peer(), std::move(follows))) return;
    }
    header_of(Op::kEager, send).write_to(packet.data());
    gather(packet.data() + sizeof(Header), send.iovs());
    if (recovery_.channel().send_early(flow_.peer(), std::move(packet))) backlog_.count_early();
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
    case Op::kData:
    case Op::kShare: return rendezvous_receiver_.on_packet(header, payload);
    case Op::kWriteNotice: return responder_.on_write_notice(source_, header);
    case Op::kRequest: return responder_.on_packet(source_, header, payload);
    case Op::kReply: return requester_.on_packet(held, header, payload);
    case Op::kRepeat: return responder_.on_repeat(payload);
    case Op::kRepeated: return rma_.on_repeated(header, payload);
    case Op::kClose: return step(AssociationInput::kCloseReceived);
    case Op::kThrottle: return eager_.on_throttle(header), open_fast_path();
    case Op::kBye: return recovery_.on_bye();
    case Op::kFollows:
    case Op::kVoid: return;
    case Op::kPorts:
      return recovery_.channel().on_introduction(flow_.peer(), recovery_.id(), payload);
    case Op::kSideClosed:
      return flow_.stripes() != nullptr ? flow_.stripes()->on_closed_by_peer(header.id) : void();
    default: flow_.reject("a malformed packet");
  }
}

void Association::on_completed(Held& held, Link& link) noexcept {
  while (Context* operation = link.take_completed()) {
    const bool done = operation->status != Status::kCanceled;
    if (!done) operation->status = Status::kOk;
    work_ended_ += done ? 1 : 0;
    on_completed(held, *operation, done);
  }
}

void Association::on_completed(Held& held, Context& operation, bool done) noexcept {
  switch (operation.kind) {
    case OpKind::kRendezvousSend: return rendezvous_sender_.on_completed(held, operation);
    case OpKind::kReceive: return rendezvous_receiver_.on_completed(operation, done);
    case OpKind::kRdma: return rma_.on_completed(held, operation, done);
    case OpKind::kPiece:
      return flow_.stripes()->on_completed(held, operation, done), flow_.heed_stripes();
    case OpKind::kEagerSend:
      return done ? eager_.on_completed(held, operation) : unconfirmed_.push_back(operation);
    default:
      WEFT_ASSERT(operation.kind == OpKind::kClose, "a link gave back what it never took");
      if (!done) return unconfirmed_.push_back(operation);
      step(AssociationInput::kCloseArrived);
      held.free_context(operation);
  }
}

// Without a link there is nothing to do until the next event.
bool Association::flush(Held& held) noexcept {
  bool done = true;
  if (!has_ended() && flow_.begin_flush()) {
    done = responder_.flush_repeated();
    if (flow_.phase() == Flow::Phase::kRepairing) repair(held);
    done = flow_.is_up() && flush_protocols(held) && done;
    done = flow_.end_flush() && done;
    eager_.on_flushed(held);
  }
  if (flow_.failed()) step(AssociationInput::kFailure);
  if (has_ended()) flow_.fail(Status::kConnectionReset);
  return done;
}

void Association::repair(Held& held) noexcept {
  if (!rma_.repair(held)) return;
  reporter_.counters.resent_packets += flow_.resend();
  if (!flow_.is_up()) return;
  ++reporter_.counters.reconnections;
  static_cast<void>(attempt([this] {
    Log().warn("reconnected to %s after this: %s", flow_.peer().text().c_str(),
               describe(flow_.cause_of_break()));
  }));
}

// What the peer is waiting for comes first.
bool Association::flush_protocols(Held& held) noexcept {
  bool done = flush_introduction();
  done = flush_confirmations() && done;
  flow_.flush_control();
  done = responder_.flush() && done;
  done = eager_.flush(held) && done;
  if (uses_buffers_) done = rendezvous_receiver_.flush(held) && done;
  done = rendezvous_sender_.flush(held) && done;
  done = rma_.flush(held) && done;
  done = flush_backlog(held) && done;
  if (uses_buffers_) done = rendezvous_sender_.flush_data() && done;
  if (uses_buffers_) done = flow_.flush_stripes() && done;
  return flush_close(held) && done;
}

bool Association::flush_introduction() noexcept {
  if (!owes_introduction_) return true;
  const Bytes ports = recovery_.channel().introduction();
  const iovec payload = make_iov(ports.data(), ports.size());
  owes_introduction_ = !flow_.send({{.op = Op::kPorts}, {&payload, 1}, ports.size()});
  return !owes_introduction_;
}

bool Association::flush_turn() noexcept {
  if (turn_owed_ == 0) return true;
  if (!flow_.send({{.op = Op::kFollows, .data = turn_owed_}})) return false;
  turn_owed_ = 0;
  flow_.schedule();
  return true;
}

bool Association::flush_confirmations() noexcept {
  while (Context* operation = unconfirmed_.pop_front()) {
    if (flow_.check(flow_.link().confirm(*operation))) continue;
    unconfirmed_.push_front(*operation);
    return false;
  }
  return true;
}

bool Association::flush_backlog(Held& held) noexcept {
  while (Context* next = backlog_.pop_front()) {
    if (start(held, *next)) continue;
    backlog_.push_front(*next);
    return false;
  }
  open_fast_path();
  return true;
}

bool Association::flush_close(Held& held) noexcept {
  if (state_ == State::kDraining || state_ == State::kPeerClosed) {
    if (!transmits_done() || !backlog_.empty() || !flow_.is_up()) return false;
    if (!flow_.check(flow_.link().drain())) return false;
    Context* close = nullptr;
    if (attempt([&] { close = &held.alloc_context({}); }) != Status::kOk) return false;
    close->kind = OpKind::kClose;
    const bool is_proof = flow_.limits().completes_on_arrival;
    if (!flow_.send({.header = {.op = Op::kClose}, .completes = is_proof ? close : nullptr}))
      return held.free_context(*close), false;
    step(AssociationInput::kCloseSent);
    if (!is_proof) unconfirmed_.push_back(*close), flush_confirmations();
  }
  return state_ == State::kOpen || state_ == State::kHalfClosed;
}

bool Association::transmits_done() const noexcept {
  return eager_.idle() && rendezvous_sender_.idle() && rma_.idle() && requester_.idle();
}

bool Association::drain() noexcept {
  if (!backlog_.empty() || flow_.failed()) return false;
  if (!flow_.is_up()) return !flow_.has_open_links() && flow_.resends().empty() && rma_.idle();
  const bool arrived = flow_.check(flow_.link().drain());
  const bool owes_fins = uses_buffers_ && rendezvous_receiver_.owes_fins();
  return arrived && !flow_.has_control() && !eager_.owes_acks() && !owes_fins &&
         responder_.idle() && !rma_.is_posting();
}

// Only packets can be handed over, and they must not overtake RMA.
void Association::hand_over() noexcept {
  const auto is_no_send = [](const Context& queued) { return queued.kind != OpKind::kSend; };
  if (state_ == State::kConnecting || state_ >= State::kCloseSent || flow_.failed() ||
      !rma_.idle() || backlog_.all().find(is_no_send) != nullptr || !recovery_.begin_handover()) {
    return;
  }
  flow_.phase() == Flow::Phase::kDown ? relink() : flow_.on_broken(flow_.link(), Status::kCanceled);
}

std::vector<std::byte> Association::make_handover() {
  std::vector<std::byte> handover = flow_.unsent();
  for (const Context& inject : backlog_.all())
    append_packet(handover, header_of(Op::kEager, inject), inject.iovs());
  return handover;
}

void Association::leave_buffers_alone() noexcept {
  uses_buffers_ = false;
  if (flow_.phase() == Flow::Phase::kDown) return;
  for (const Context& operation : flow_.link().pending()) {
    if (operation.access != nullptr) operation.access->staged = nullptr;
  }
}

bool Association::on_tick() noexcept {
  const bool can_ask = flow_.phase() >= Flow::Phase::kResuming;
  const bool awaits = std::exchange(expects_message_, false) || waits_for_peer();
  const bool quiet = can_ask && flow_.check(flow_.link().keep_alive(awaits));
  if (Stripes* stripes = flow_.stripes()) stripes->on_tick();
  recovery_.on_tick(quiet);
  return !quiet;
}

bool Association::take_activity() noexcept {
  const uint64_t now = flow_.activity();
  return std::exchange(activity_, now) != now;
}

size_t Association::abort(Held& held) noexcept {
  const bool peer_is_gone = recovery_.peer() == Recovery::Peer::kGone;
  const auto [lost, kind] = flow_.resends().reported_sends();
  if (lost != 0 && !peer_is_gone) reporter_.report_loss(kind, flow_.error());
  if (flow_.has_lost_packets()) reporter_.report_loss(FI_RECV | FI_MSG, flow_.error());
  while (Context* operation = unconfirmed_.pop_front()) {
    operation->status = flow_.error();
    operation->kind == OpKind::kClose ? held.free_context(*operation)
                                      : eager_.on_completed(held, *operation);
  }
  eager_.abort(held);
  rendezvous_receiver_.abort(held);
  rendezvous_sender_.abort(held);
  // With nothing to resend, requests have arrived, and lack only their replies.
  if (flow_.resends().empty()) requester_.abort(held);
  const uint64_t failed_injects = reporter_.failed_injects;
  requester_.abort(held);
  rma_.abort(held);
  for (Context& queued : backlog_.all()) {
    if (!may_move_on(queued)) reporter_.fail(held, backlog_.remove(queued), flow_.error());
  }
  if ((lost != 0 || reporter_.failed_injects != failed_injects) && !peer_is_gone)
    ++reporter_.undelivered;
  return peer_is_gone ? 0 : lost;
}

// Whoever has a gone peer's address next gets only what was posted after the link was seen to
// break.
bool Association::may_move_on(const Context& queued) const noexcept {
  if (has_started(queued)) return false;
  if (queued.kind == OpKind::kCollective) return state_ == State::kClosed;
  if (state_ == State::kClosed || recovery_.peer() == Recovery::Peer::kForgetful) return true;
  return recovery_.peer() == Recovery::Peer::kGone && queued.order != 0 &&
         queued.order == flow_.links_had() && !recovery_.wants_handover();
}

void Association::list_waits(WaitList& waits) {
  using Kind = Wait::Kind;
  const Kind obstacle = flow_.has_credits() ? Kind::kQueue : Kind::kCredits;
  waits.add_all(source_, flow_.is_up() ? obstacle : Kind::kConnection, backlog_.all());
  waits.add_all(source_, Kind::kConnection, unconfirmed_);
  eager_.list_waits(waits, source_);
  rendezvous_sender_.list_waits(waits, source_);
  rendezvous_receiver_.list_waits(waits, source_);
  rma_.list_waits(waits, source_);
  requester_.list_waits(waits, source_);
  if (flow_.is_up()) waits.add_all(source_, Kind::kDevice, flow_.link().pending());
}

}  // namespace weft::rdm
