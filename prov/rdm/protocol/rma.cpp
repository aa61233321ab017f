#include "prov/rdm/protocol/rma.hpp"

#include "prov/rdm/protocol/emulation.hpp"

namespace weft::rdm {
namespace {

// Of a write whose data, or whose notice, has not been posted.
constexpr uint64_t kNoPacket = UINT64_MAX;

bool is_read(const Context& operation) noexcept { return (operation.flags & FI_READ) != 0; }
bool has_notice(const Context& operation) noexcept {
  return !is_read(operation) && (operation.flags & FI_REMOTE_CQ_DATA) != 0;
}

}  // namespace

void Rma::set(Context& operation, Fate fate, State state) noexcept {
  operation.access->fate = static_cast<uint8_t>(fate);
  operation.state = static_cast<uint8_t>(state);
}

void Rma::prepare(Context& operation) noexcept {
  operation.kind = flow_.link().pin(operation) ? OpKind::kRdma : OpKind::kServed;
  operation.access->next_packet = kNoPacket;
  set(operation, Fate::kFirstTry, State::kDataDue);
}

bool Rma::start(Held& held, Context& operation) noexcept {
  ++count_;
  Stripes* stripes = flow_.stripes_for(operation.access->size);
  if (stripes != nullptr && stripes->would_cut(operation))
    set(operation, Fate::kStriping, State::kDataDue);
  due_.push_back(operation);
  return flush(held);
}

// False until its pieces have ended.
bool Rma::stripe(Held& held, Context& operation) noexcept {
  if (fate_of(operation) != Fate::kStriping) return true;
  if (std::exchange(needs_barrier_, false)) flow_.stripes()->add_barrier(held, operation);
  if (operation.pieces == 0 && operation.access->posted == 0)
    flow_.stripes()->cut_up(held, operation);
  if (operation.pieces != 0) return flow_.flush_stripes(), false;
  Stripes::end(operation);
  set(operation, Fate::kFirstTry, State::kDataDue);
  return true;
}

bool Rma::flush(Held& held) noexcept {
  while (!due_.empty() && flow_.is_up() && stripe(held, due_.front()) && post_first_of(due_)) {
  }
  return due_.empty();
}

// A write is kept until it has reached the peer's host, which not every link's completion shows.
// Even then it may not be in the peer's memory yet.
auto Rma::state_after(State state, const Context& operation) const noexcept -> State {
  if (is_read(operation) || state == State::kConfirmationDue) return State::kPosted;
  const bool repeats = fate_of(operation) == Fate::kRepeating;
  if (state == State::kDataDue && has_notice(operation) && !repeats) return State::kNoticeDue;
  const bool confirmed =
      !flow_.limits().completes_on_arrival || (!repeats && (operation.flags & kProcessLevels) != 0);
  return confirmed ? State::kConfirmationDue : State::kPosted;
}

// Returns whether the link has taken it.
bool Rma::post_first_of(List<Context>& operations) noexcept {
  Context& operation = *operations.pop_front();
  needs_barrier_ = orders_rma_;
  for (auto state = static_cast<State>(operation.state); state != State::kPosted;) {
    const State next = state_after(state, operation);
    if (!flow_.post_for(operation, [&] { return post(operation, state, next == State::kPosted); }))
      return operations.push_front(operation), false;
    const bool has_failed = next != State::kPosted && operation.status != Status::kOk;
    state = has_failed ? State::kConfirmationDue : next;
    operation.state = static_cast<uint8_t>(state);
  }
  return true;
}

// A notice arrives after the write before it, and not at all if that fails.
bool Rma::post(Context& operation, State state, bool last) noexcept {
  Link& link = flow_.link();
  if (state == State::kConfirmationDue) return flow_.check(link.confirm(operation));
  if (is_read(operation)) return flow_.check(link.read(operation));
  const uint64_t next_packet = flow_.sent();
  const Header notice{.op = Op::kWriteNotice, .tag = operation.capacity, .data = operation.data};
  const bool posted = state == State::kNoticeDue
                          ? flow_.send({.header = notice, .completes = last ? &operation : nullptr})
                          : flow_.check(link.write(operation, last));
  if (posted && has_notice(operation) == (state == State::kNoticeDue))
    operation.access->next_packet = std::min(operation.access->next_packet, next_packet);
  return posted;
}

void Rma::on_completed(Held& held, Context& operation, bool done) noexcept {
  if (fate_of(operation) == Fate::kWaitingItsTurn) {
    --repeats_with_link_;
    set(operation, Fate::kRepeating, State::kDataDue);
    return to_repeat_.push_front(operation);
  }
  const bool repeated = fate_of(operation) == Fate::kRepeating;
  repeats_with_link_ -= repeated ? 1 : 0;
  if (!done) return returned_.push_back(operation);
  if (repeated) suspects_.acquit();
  if (repeated && !is_read(operation) && operation.status == Status::kOk)
    return on_landed(operation);
  --count_;
  operation.status == Status::kOk ? reporter_.finish(held, operation) : give_up(held, operation);
}

// It ends once its notice has arrived, whether that is still to be sent or only to be resent.
void Rma::on_landed(Context& write) noexcept {
  const bool notice_due =
      has_notice(write) && write.access->next_packet == kNoPacket && write.status == Status::kOk;
  set(write, Fate::kLanded, notice_due ? State::kNoticeDue : State::kConfirmationDue);
  write.access->first_work = write.access->last_work = 0;
  due_.push_back(write);
}

bool Rma::on_link_closed(Held& held, const Outcome& outcome) noexcept {
  if (const Context* first = emulated(); first != nullptr && !is_read(*first))
    has_stray_write_ = has_stray_write_ || emulation::awaits_reply(*first);
  for (List<Context>* later : {&to_repeat_, &due_}) {
    while (Context* operation = later->pop_front()) returned_.push_back(*operation);
  }
  Context* culprit = returned_.find([&](const Context& operation) {
    return fate_of(operation) != Fate::kLanded && is_at_fault(operation, outcome);
  });
  Status fault = outcome.fault;
  const bool unexplained = culprit == nullptr && !returned_.empty() &&
                           flow_.limits().hides_faults &&
                           flow_.cause_of_break() != Status::kTimedOut;
  if (suspects_.on_break(unexplained, flow_.peer().address.port() + flow_.links_had())) {
    culprit = &returned_.front();
    fault = Status::kNoAccess;
  }
  if (culprit != nullptr) {
    returned_.remove(*culprit);
    fail(held, *culprit, fault);
  }
  while (Context* operation = returned_.pop_front()) sort_out(*operation, outcome);
  return culprit != nullptr;
}

void Rma::sort_out(Context& operation, const Outcome& outcome) noexcept {
  KeptAccess& access = *operation.access;
  const bool all_written =
      !is_read(operation) && static_cast<State>(operation.state) != State::kDataDue;
  if (fate_of(operation) == Fate::kLanded || access.next_packet < flow_.position() ||
      (all_written && access.last_work <= outcome.done)) {
    return on_landed(operation);
  }
  const bool may_have_landed =
      !is_read(operation) && access.last_work != 0 && access.first_work < outcome.faulty;
  const bool in_doubt = may_have_landed || fate_of(operation) == Fate::kInDoubt;
  set(operation, in_doubt ? Fate::kInDoubt : Fate::kToRepeat, State::kDataDue);
  access.posted = access.fetched = access.first_work = access.last_work = 0;
  access.staged = nullptr;
  operation.attachment.reset();
  if (operation.device) operation.device->start_over();
  to_repeat_.push_back(operation);
}

// A peer that has resumed has handled all that its earlier links brought.
bool Rma::repair(Held& held) noexcept {
  if (has_stray_write_ && !flow_.peer_position()) return false;
  has_stray_write_ = false;
  while (!to_repeat_.empty()) {
    if (flow_.phase() != Flow::Phase::kRepairing || !advance_repair(held, to_repeat_.front()))
      return false;
  }
  return repeats_with_link_ == 0 && returned_.empty();
}

// This and the next four return false if they have to wait.
bool Rma::advance_repair(Held& held, Context& first) noexcept {
  if (fate_of(first) == Fate::kInDoubt) return resolve_doubt(held, first);
  if (fate_of(first) == Fate::kToRepeat) return choose_way(held, first);
  if (fate_of(first) == Fate::kEmulated) return emulate(held, first);
  if (flow_.limits().hides_faults) return repeat_alone(first);
  return post_first_of(to_repeat_) && (++repeats_with_link_, true);
}

// The link may be on another port, at either end.
bool Rma::choose_way(Held& held, Context& first) noexcept {
  Link& link = flow_.link();
  const Status keys = flow_.limits().asks_for_keys ? link.await_keys(*first.access) : Status::kOk;
  if (keys == Status::kAgain) return false;
  if (keys != Status::kNoMemory && link.pin(first))
    return set(first, Fate::kRepeating, State::kDataDue), true;
  if (repeats_with_link_ != 0 || !returned_.empty()) return false;
  set(first, Fate::kEmulated, State::kDataDue);
  return emulate(held, first);
}

bool Rma::emulate(Held& held, Context& first) noexcept {
  if (!emulation::advance(flow_, first)) return false;
  to_repeat_.remove(first);
  suspects_.acquit();
  if (first.status != Status::kOk) return fail(held, first, first.status), true;
  if (!is_read(first)) return on_landed(first), true;
  --count_;
  return reporter_.finish(held, first), true;
}

// One that an earlier link brings answers what has been given up.
void Rma::on_repeated(const Header& reply, Bytes fetched) noexcept {
  if (flow_.admitting_link() != flow_.links_had() || flow_.phase() <= Flow::Phase::kBroken) return;
  Context* first = emulated();
  if (first == nullptr || !emulation::awaits_reply(*first))
    return flow_.reject("a reply to no request");
  emulation::on_reply(flow_, *first, reply, fetched);
}

bool Rma::repeat_alone(Context& first) noexcept {
  if (repeats_with_link_ != 0 || !returned_.empty()) return false;
  if (suspects_.must_wait()) {
    to_repeat_.remove(first);
    if (!flow_.check(flow_.link().confirm(first))) return to_repeat_.push_front(first), false;
    set(first, Fate::kWaitingItsTurn, State::kDataDue);
    suspects_.on_round_trip();
  } else {
    suspects_.on_trial();
    if (!post_first_of(to_repeat_)) return false;
  }
  ++repeats_with_link_;
  return true;
}

// It may need the peer's kResume.
bool Rma::resolve_doubt(Held& held, Context& write) noexcept {
  const uint64_t next_packet = write.access->next_packet;
  const bool followed = next_packet < flow_.sent();
  if (followed && !flow_.peer_position()) return false;
  const bool landed = followed && *flow_.peer_position() > next_packet;
  if (!landed && !orders_writes_) return set(write, Fate::kToRepeat, State::kDataDue), true;
  to_repeat_.remove(write);
  suspects_.acquit();
  landed ? on_landed(write) : fail(held, write, Status::kConnectionReset);
  return true;
}

void Rma::fail(Held& held, Context& operation, Status status) noexcept {
  const uint64_t notice = operation.access->next_packet;
  if (has_notice(operation) && notice >= flow_.position() && notice < flow_.sent())
    flow_.resends().make_void(notice - flow_.position());
  --count_;
  reporter_.fail(held, operation, status);
}

void Rma::abort(Held& held) noexcept {
  for (List<Context>* operations : {&returned_, &to_repeat_, &due_}) give_up(held, *operations);
  count_ = 0;
}

void Rma::list_waits(WaitList& waits, const Source& peer) {
  waits.add_all(peer, Wait::Kind::kConnection, to_repeat_);
  waits.add_all(peer, Wait::Kind::kQueue, due_);
}

}  // namespace weft::rdm
