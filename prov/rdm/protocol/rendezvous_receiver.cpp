#include "prov/rdm/protocol/rendezvous_receiver.hpp"

namespace weft::rdm {

auto RendezvousReceiver::transition(State from, Input input) noexcept -> State {
  switch (input) {
    case Input::kStriped: return State::kStriping;
    case Input::kPinned: return State::kReadDue;
    case Input::kUnreadable: return State::kCtsDue;
    case Input::kPosted: return from == State::kReadDue ? State::kReading : State::kReceivingData;
    case Input::kReturned: return State::kCutShort;
    case Input::kOver: break;
  }
  return State::kFinDue;
}

void RendezvousReceiver::step(Context& receive, Input input) noexcept {
  const State next = transition(static_cast<State>(receive.state), input);
  receive.state = static_cast<uint8_t>(next);
  if (next == State::kReading) return;
  if (receive.linked()) List<Context>::remove(receive);
  in(next).push_back(receive);
  flow_.schedule();
}

void RendezvousReceiver::start(Held& held, Context& receive, uint8_t flags,
                               const Rts& rts) noexcept {
  ++count_;
  receive.state = static_cast<uint8_t>(State::kMatched);
  receive.received = rts.length;
  Access access;
  size_t lacking = access.size = std::min(rts.length, receive.capacity);
  if ((flags & Header::kCollective) == 0)
    count_message(reporter_.counters.received_rendezvous, access.size);
  if (access.size == 0) return step(receive, Input::kOver);
  for (const Segment& segment : rts.segments) access.add_remote(segment, lacking);
  receive.status = attempt([&] { held.keep_access(receive, access).flags = flags; });
  if (receive.status != Status::kOk) return step(receive, Input::kOver);
  receive.access->head = rts.head;
  const bool striped = rts.head != 0 && rts.head < access.size && flow_.is_up() &&
                       flow_.stripes() != nullptr && (flags & Header::kNotExposed) == 0;
  step(receive, striped ? Input::kStriped : prepare(receive));
}

// Between two links it is not known which of them the keys belong to.
auto RendezvousReceiver::prepare(Context& receive) noexcept -> Input {
  uint8_t& flags = receive.access->flags;
  if (!flow_.is_up()) flags = Header::without_keys(flags);
  if ((flags & Header::kNotExposed) != 0) return Input::kUnreadable;
  if (flow_.link().pin(receive)) return Input::kPinned;
  return receive.status == Status::kOk ? Input::kUnreadable : Input::kOver;
}

void RendezvousReceiver::on_packet(const Header& header, Bytes data) noexcept {
  List<Context>& receiving = in(State::kReceivingData);
  if (receiving.empty()) return flow_.reject("data that was not asked for");
  Context& receive = receiving.front();
  KeptAccess& access = *receive.access;
  if (header.op == Op::kShare) return on_share(receive, data);
  if (data.size() > access.size - access.fetched)
    return flow_.reject("data that was not asked for");
  if (header.data != 0) receive.status = Status::kRemoteIo;
  receive.write(receive.iovs(), access.fetched, data);
  access.fetched += data.size();
  if (access.fetched == access.size || header.data != 0) end_data(receive);
}

void RendezvousReceiver::on_share(Context& receive, Bytes payload) noexcept {
  if (!std::exchange(receive.access->may_share, false) || receive.access->fetched != 0)
    return flow_.reject("a share that was not asked for");
  receive.device->copy_from(payload, receive.iovs(), 0, receive.access->size)
      ? end_data(receive)
      : step(receive, Input::kUnreadable);
}

// The sender is told if the data has not reached device memory.
void RendezvousReceiver::end_data(Context& receive) noexcept {
  if (!settle(receive)) receive.status = receive.device->status();
  step(receive, Input::kOver);
}

void RendezvousReceiver::on_completed(Context& receive, bool done) noexcept {
  if (receive.status != Status::kNotSupported)
    return step(receive, done ? Input::kOver : Input::kReturned);
  receive.status = Status::kOk;
  step(receive, Input::kUnreadable);
}

// The sender's keys have died with the link, so what has not been read is asked for.
bool RendezvousReceiver::on_link_closed(const Outcome& outcome) noexcept {
  bool any_at_fault = false;
  for (const State state : {State::kCutShort, State::kStriping, State::kReadDue}) {
    for (Context& receive : in(state)) {
      const bool at_fault = is_at_fault(receive, outcome);
      if (at_fault) receive.status = outcome.fault;
      any_at_fault = any_at_fault || at_fault;
      step(receive, at_fault ? Input::kOver : Input::kUnreadable);
    }
  }
  for (List<Context>& receives : lists_) {
    for (const Context& receive : receives) {
      if (KeptAccess* access = receive.access) access->flags = Header::without_keys(access->flags);
    }
  }
  return any_at_fault;
}

bool RendezvousReceiver::flush(Held& held) noexcept {
  advance_stripes(held);
  bool done = send_fins(held);
  done = send_cts_packets() && done;
  return post_reads() && done;
}

void RendezvousReceiver::advance_stripes(Held& held) noexcept {
  for (Context& receive : in(State::kStriping)) {
    if (!flow_.is_up()) return;
    flow_.stripes()->read_offered(held, receive);
    if (receive.pieces != 0) continue;
    Stripes::end(receive);
    step(receive, receive.access->posted == receive.access->size ? Input::kOver : prepare(receive));
  }
}

// A receive is reported only now, because its application may make no more progress afterwards.
bool RendezvousReceiver::send_fins(Held& held) noexcept {
  while (owes_fins()) {
    Context& receive = in(State::kFinDue).front();
    const Verdict verdict = receive.status == Status::kOk ? kReceived : kNotReceived;
    Packet fin{{.op = Op::kFin, .id = receive.id, .data = verdict}};
    if (receive.access != nullptr && (receive.access->flags & Header::kFinRevokes) != 0)
      fin.revokes = receive.access->remote.items[0].key;
    if (!flow_.send(fin)) return false;
    --count_;
    reporter_.finish_any(held, *in(State::kFinDue).pop_front(), receive.status);
  }
  return true;
}

bool RendezvousReceiver::send_cts_packets() noexcept {
  for (Context& receive : in(State::kCtsDue)) {
    KeptAccess& access = *receive.access;
    access.may_share = access.may_share && flow_.limits().is_local &&
                       receive.device->can_share(receive.iovs(), access.size);
    if (!flow_.send(
            {{.op = Op::kCts, .id = receive.id, .tag = access.may_share, .data = access.size}}))
      return false;
    step(receive, Input::kPosted);
  }
  return true;
}

bool RendezvousReceiver::post_reads() noexcept {
  while (Context* receive = in(State::kReadDue).pop_front()) {
    if (!flow_.post_for(*receive, [&] { return flow_.check(flow_.link().read(*receive)); })) {
      in(State::kReadDue).push_front(*receive);
      return false;
    }
    step(*receive, Input::kPosted);
    flow_.scheduler().expect_completion();
  }
  return true;
}

// A receive that only owed its FIN is over. Only its sender will not hear of it.
void RendezvousReceiver::abort(Held& held) noexcept {
  while (Context* receive = in(State::kFinDue).pop_front())
    reporter_.finish_any(held, *receive, receive->status);
  for (List<Context>& receives : lists_) give_up(held, receives);
  count_ = 0;
}

void RendezvousReceiver::list_waits(WaitList& waits, const Source& peer) {
  waits.add_all(peer, Wait::Kind::kDevice, in(State::kStriping));
  waits.add_all(peer, Wait::Kind::kDevice, in(State::kReadDue));
  waits.add_all(peer, Wait::Kind::kReply, in(State::kCtsDue));
  waits.add_all(peer, Wait::Kind::kReply, in(State::kReceivingData));
  waits.add_all(peer, Wait::Kind::kCredits, in(State::kFinDue));
}

}  // namespace weft::rdm
