#include "prov/rdm/router.hpp"

namespace weft::rdm {
namespace {

using State = Association::State;

// The association that is waiting for this channel to reach the peer, if there is one.
Association* connecting(const Peer& peer, const Channel& channel) noexcept {
  Association* current = peer.current;
  const bool waits = current != nullptr && current->state() == State::kConnecting &&
                     &current->channel() == &channel && !current->flow().failed();
  return waits ? current : nullptr;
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

void Router::on_connected(Held& held, Channel& channel, const Event& event) {
  Peer& peer = peers_.at(*event.peer);
  const std::string_view device = event.link->limits().device;
  Log().info("connected to %s over %.*s", peer.name.text().c_str(), static_cast<int>(device.size()),
             device.data());
  Association* waiting = connecting(peer, channel);
  Association& association = waiting != nullptr ? *waiting : add(peer, channel);
  association.attach(held, *event.link, event.sent_early);
  ++shared_.reporter.counters.connections;
  upkeep_.add(association);
}

void Router::on_unreachable(Channel& channel, const Event& event) {
  Log().warn("cannot connect to %s: %s", event.peer->text().c_str(), describe(event.status));
  if (Association* waiting = connecting(peers_.at(*event.peer), channel))
    waiting->flow().fail(event.status);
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
  association.abort(held);
  if (flow.has_had_link()) {
    --shared_.reporter.counters.connections;
    if (flow.failed_operations() != 0 && flow.error() != Status::kCanceled) {
      static_cast<void>(attempt([&] {
        Log().warn("the connection to %s ended (%s), and %zu operations with it",
                   peer.name.text().c_str(), describe(flow.error()), flow.failed_operations());
      }));
    }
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
  if (peer.current != nullptr && peer.current->flow().has_link())
    shared_.scheduler.add_and_wake(*peer.current);
}

}  // namespace weft::rdm
