#include "prov/rdm/collective/operation.hpp"

#include <algorithm>
#include <cstring>

namespace weft::rdm::collective {
namespace {

uint64_t signature_of(const CollectiveCall& call, const Ranks& ranks) noexcept {
  const auto byte = [](auto field) { return uint64_t{static_cast<uint8_t>(field)}; };
  return byte(call.kind) << 8 | byte(call.datatype) << 16 | byte(call.op) << 24 |
         uint64_t{ranks.root} << 32;
}

// The most sends and receives that are under way at once.
size_t width_of(const Schedule& schedule) noexcept {
  size_t most = 0;
  size_t width = 0;
  for (const Step& step : schedule.steps) {
    width = step.kind == Step::Kind::kWait ? 0 : width + 1;
    most = std::max(most, width);
  }
  return most;
}

bool has_link(Peer& peer) noexcept {
  return std::ranges::any_of(peer.associations, [](Association& association) {
    return association.flow().links_had() != 0 && !association.has_ended();
  });
}

}  // namespace

Operation::Operation(Held& held, const Shared& shared, const CollectiveCall& call,
                     const Ranks& ranks, bool ends_with_barrier)
    : shared_(shared),
      schedule_(make_schedule(call, ranks, ends_with_barrier)),
      datatype_(call.datatype),
      op_(call.op),
      signature_(signature_of(call, ranks)) {
  const size_t width = width_of(schedule_);
  awaited_.reserve(width);
  unannounced_.reserve(width);
  context_ = &held.alloc_context(
      {.user = call.user, .flags = FI_COLLECTIVE | (call.flags & FI_COMPLETION)});
  context_->kind = OpKind::kCollective;
}

bool Operation::advance(Held& held) noexcept {
  std::erase_if(awaited_, [&](const Step* step) { return receive(held, *step); });
  for (; next_step_ != schedule_.steps.size(); ++next_step_) {
    for (; !unannounced_.empty(); unannounced_.pop_back())
      send(held, unannounced_.back(), {}, kFailed);
    const Step& step = schedule_.steps[next_step_];
    if (step.kind == Step::Kind::kWait && (transfers_ != 0 || !awaited_.empty())) return false;
    take_step(held, step);
  }
  return true;
}

void Operation::take_step(Held& held, const Step& step) noexcept {
  switch (step.kind) {
    case Step::Kind::kSend:
      return has_failed() ? send(held, step.rank, {}, kFailed)
                          : send(held, step.rank, {step.from, step.size}, 0);
    case Step::Kind::kReceive:
      if (receive(held, step)) return;
      awaited_.push_back(&step);
      return watch(held, step.rank);
    case Step::Kind::kCopy:
      if (!has_failed()) std::memmove(step.to, step.from, step.size);
      return;
    case Step::Kind::kReduce:
      if (!has_failed()) apply_reduction(datatype_, op_, step.to, step.from, step.size);
      return;
    case Step::Kind::kWait: return;
  }
}

// A member that lacks a message for want of memory here must not wait for it for ever.
void Operation::send(Held& held, uint32_t rank, Bytes payload, uint64_t flags) noexcept {
  Status status = shared_.members[rank].loss;
  if (status != Status::kOk) return flags != kProbe ? fail(status) : void();
  const Status thrown = attempt([&] { status = post_send(held, rank, payload, flags); });
  if (thrown != Status::kOk) {
    status = thrown;
    static_cast<void>(attempt([&] {
      if (Association* to = peer_of(rank).current) to->flow().fail(thrown);
    }));
  }
  if (status != Status::kOk) on_send_failed(rank, flags, status);
}

// A transfer has its operation as `user`, and a send has its member's rank as `ignore`.
Status Operation::post_send(Held& held, uint32_t rank, Bytes payload, uint64_t flags) {
  Router& router = shared_.engine.router();
  Peer& peer = peer_of(rank);
  if (peer.current == nullptr) {
    if (const Status status = router.connect(peer); status != Status::kOk) return status;
  }
  const iovec buffer = make_iov(payload.data(), payload.size());
  Context& send = held.alloc_context({.iovs = {&buffer, 1},
                                      .user = this,
                                      .flags = FI_COLLECTIVE | FI_SEND,
                                      .data = signature_ | flags,
                                      .tag = shared_.tag,
                                      .ignore = rank});
  send.kind = OpKind::kCollective;
  ++transfers_;
  Association& to = *peer.current;
  if (!to.is_ready() || !to.start(held, send)) to.enqueue(send);
  router.upkeep().request_ticks();
  return Status::kOk;
}

// A member that has done its part may be gone, while its own link still brings its message.
void Operation::on_send_failed(uint32_t rank, uint64_t flags, Status status) noexcept {
  if (flags != kProbe) fail(status);
  bool is_lost = true;
  static_cast<void>(attempt([&] { is_lost = !has_link(peer_of(rank)); }));
  Status& loss = shared_.members[rank].loss;
  if (is_lost && loss == Status::kOk) loss = status;
  shared_.engine.request_advance();
}

bool Operation::receive(Held& held, const Step& step) noexcept {
  const Member& member = shared_.members[step.rank];
  const std::optional<Arrival> arrival = shared_.arrivals.take(member.name, shared_.tag);
  if (!arrival) return fail(member.loss), member.loss != Status::kOk;
  fail(attempt([&] { fail(check(*arrival, step)); }));
  if (arrival->header.op != Op::kRts) {
    if (!has_failed()) copy_bytes(step.to, arrival->payload.data(), step.size);
  } else if (arrival->from == nullptr) {
    fail(Status::kConnectionReset);
  } else if (const Status status = attempt([&] { read_large(held, *arrival, step); });
             status != Status::kOk) {
    fail(status);
    arrival->from->flow().fail(status);
  }
  return true;
}

Status Operation::check(const Arrival& arrival, const Step& step) const {
  if (has_failed() || (arrival.header.data & kFailed) != 0) return Status::kRemoteIo;
  const PeerName& sender = shared_.members[step.rank].name;
  if (arrival.header.data != signature_) {
    return Log().refuse(Status::kInvalid,
                        "%s has called another collective, or with another datatype, op or root",
                        sender.text().c_str());
  }
  if (const size_t size = length_of(arrival.header, arrival.payload); size != step.size) {
    return Log().refuse(Status::kInvalid,
                        "%s has called a collective with another count: it sent %zu bytes for %zu",
                        sender.text().c_str(), size, step.size);
  }
  return Status::kOk;
}

// After a failure it reads nothing, and only lets the sender go on.
void Operation::read_large(Held& held, const Arrival& arrival, const Step& step) {
  const iovec buffer{step.to, has_failed() ? 0 : step.size};
  Context& receive =
      held.alloc_context({.iovs = {&buffer, 1}, .user = this, .flags = FI_COLLECTIVE | FI_RECV});
  receive.kind = OpKind::kReceive;
  receive.id = arrival.header.id;
  ++transfers_;
  arrival.from->start_rendezvous(held, receive, arrival.header.flags, *Rts::parse(arrival.payload));
}

void Operation::on_transfer_ended(Held& held, Context& transfer) noexcept {
  Operation& self = *static_cast<Operation*>(transfer.user);
  const auto rank = static_cast<uint32_t>(transfer.ignore);
  --self.transfers_;
  if (transfer.kind == OpKind::kReceive || transfer.status == Status::kRemoteIo) {
    self.fail(transfer.status);
  } else if (transfer.status != Status::kOk) {
    // A large send fails before its RTS if its buffer cannot be exposed.
    if (transfer.capacity != 0) self.unannounced_.push_back(rank);
    self.on_send_failed(rank, transfer.data & (kFailed | kProbe), transfer.status);
  }
  held.free_context(transfer);
}

void Operation::watch_members(Held& held) noexcept {
  for (const Step* step : awaited_) watch(held, step->rank);
}

// Only an association shows that a member has died or fallen silent, so it opens one if need be.
void Operation::watch(Held& held, uint32_t rank) noexcept {
  Association* association = nullptr;
  static_cast<void>(attempt([&] { association = peer_of(rank).current; }));
  association != nullptr ? association->expect_message() : send(held, rank, {}, kProbe);
  shared_.engine.router().upkeep().request_ticks();
}

// Looking it up by its index keeps its record, and so its order, while it has no association.
Peer& Operation::peer_of(uint32_t rank) {
  const Member& member = shared_.members[rank];
  Peers& peers = shared_.engine.peers();
  Peer* peer = peers.find(member.address);
  return peer != nullptr && peer->name == member.name ? *peer : peers.at(member.name);
}

// The first cause stands.
void Operation::fail(Status status) noexcept {
  if (!has_failed()) context_->status = status;
}

}  // namespace weft::rdm::collective
