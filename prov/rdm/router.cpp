#include "prov/rdm/router.hpp"

namespace weft::rdm {
namespace {

using State = Association::State;

// The association that is waiting for this channel to reach the peer, if there is one.
Association* connecting(const Peer& peer, const Channel& channel) noexcept {
  Association* current = peer.current;
  const bool waits = current != nullptr && current->state() == State::kConnecting &&
                     &current->recovery().channel() == &channel && !current->flow().failed();
  return waits ? current : nullptr;
}

void warn_of_end(const Flow& flow, uint64_t failed, size_t lost) {
  const std::string name = flow.peer().text();
  if (lost != 0) {
    Log().warn("gave up on %s (%s): %zu completed sends may not have arrived", name.c_str(),
               describe(flow.error()), lost);
  } else if (flow.has_lost_packets()) {
    Log().warn("messages from %s have been lost (%s)", name.c_str(), describe(flow.error()));
  } else if (failed != 0) {
    Log().warn("the connection to %s ended (%s), and %" PRIu64 " operations with it", name.c_str(),
               describe(flow.error()), failed);
  }
}

}  // namespace

Association& Router::add(Peer& peer, Channel& channel) {
  Association& added = peer.associations.emplace_back(shared_, channel, peer.name, *peer.source);
  if (peer.current == nullptr) peer.current = &added;
  return added;
}

Status Router::connect(Peer& peer) {
  Status status = Status::kHostUnreachable;
  for (const auto& channel : channels_) {
    status = channel->connect(peer.name);
    if (status == Status::kOk) add(peer, *channel);
    if (status != Status::kHostUnreachable) break;
  }
  return status;
}

Association* Router::find(const Channel& channel, const Event& event) {
  for (Association& association : peers_.at(*event.peer).associations) {
    const Recovery& recovery = association.recovery();
    if (&recovery.channel() == &channel && recovery.id() == event.association) return &association;
  }
  return nullptr;
}

// A link for an association that has ended gets one that only closes it.
void Router::on_connected(Held& held, Channel& channel, const Event& event) {
  if (Association* known = event.resumes ? find(channel, event) : nullptr)
    return known->attach(held, event);
  Peer& peer = peers_.at(*event.peer);
  const std::string_view device = event.link->limits().device;
  Log().info("connected to %s over %.*s", peer.name.text().c_str(), static_cast<int>(device.size()),
             device.data());
  Association* waiting = event.resumes ? nullptr : connecting(peer, channel);
  Association& association = waiting != nullptr ? *waiting : add(peer, channel);
  if (event.resumes) association.flow().fail_and_drop_packets(Status::kProtocol);
  association.attach(held, event);
  ++shared_.reporter.counters.connections;
  upkeep_.add(association);
}

void Router::on_unreachable(Channel& channel, const Event& event) {
  const bool first = event.association == 0;
  Association* waiting = first ? connecting(peers_.at(*event.peer), channel) : find(channel, event);
  if (first)
    Log().warn("cannot connect to %s: %s", event.peer->text().c_str(), describe(event.status));
  if (waiting != nullptr) waiting->recovery().on_unreachable(event.status);
}

void Router::on_closing(Held& held, Association& association) noexcept {
  upkeep_.stop_counting(association);
  if (association.state() != State::kHalfClosed) return;
  Peer& peer = peers_.at(association.flow().peer());
  if (peer.current == &association) replace_current(held, peer);
}

void Router::remove(Held& held, Association& association) noexcept {
  const Flow& flow = association.flow();
  Peer& peer = peers_.at(flow.peer());
  UnexpectedStore::forget(association);
  const uint64_t errors = shared_.reporter.counters.errors;
  const size_t lost = association.abort(held);
  if (flow.links_had() != 0) {
    association.recovery().channel().forget(peer.name, association.recovery().id());
    --shared_.reporter.counters.connections;
    const uint64_t failed = shared_.reporter.counters.errors - errors;
    if (flow.error() != Status::kCanceled && !association.recovery().wants_handover())
      static_cast<void>(attempt([&] { warn_of_end(flow, failed, lost); }));
  }
  if (peer.current == &association) replace_current(held, peer);
  upkeep_.remove(association);
  peer.associations.remove_if([&](const Association& one) { return &one == &association; });
}

// What waited for the old association goes on over the next, which may have to be opened for it.
void Router::replace_current(Held& held, Peer& peer) noexcept {
  Backlog& backlog = std::exchange(peer.current, nullptr)->backlog();
  const auto next = std::ranges::find_if(
      peer.associations, [](const Association& one) { return one.state() < State::kHalfClosed; });
  Status status = Status::kOk;
  if (next != peer.associations.end()) {
    peer.current = &*next;
  } else if (!backlog.empty()) {
    const Status thrown = attempt([&] { status = connect(peer); });
    if (thrown != Status::kOk) status = thrown;
  }
  while (Context* operation = backlog.pop_front()) {
    status == Status::kOk ? peer.current->enqueue(*operation)
                          : shared_.reporter.fail(held, *operation, status);
  }
  if (peer.current != nullptr && peer.current->state() != State::kConnecting)
    shared_.scheduler.add_and_wake(*peer.current);
}

}  // namespace weft::rdm
