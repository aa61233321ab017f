#include "prov/rdm/router.hpp"

#include "core/job_report.hpp"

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
  if (peer.current == nullptr) make_current(peer, added);
  return added;
}

void Router::make_current(Peer& peer, Association& association) noexcept {
  peer.current = &association;
  if (peer.closed_on == nullptr) return;
  last_turn_ = last_turn_ % UINT32_MAX + 1;
  association.follow(last_turn_);
}

Status Router::connect(Peer& peer, Channels::const_iterator first) {
  Status status = Status::kHostUnreachable;
  for (auto channel = first; channel != channels_.end(); ++channel) {
    status = (*channel)->connect(peer.name);
    if (status == Status::kOk) add(peer, **channel);
    const bool must_stay = peer.closed_on == channel->get() && status != Status::kHostUnreachable;
    if (status == Status::kOk || must_stay) break;
  }
  return status;
}

// Another channel could overtake what an association that was closed for being idle has left
// unread.
Status Router::connect(Peer& peer) {
  const auto same = std::ranges::find(channels_, peer.closed_on, &Channels::value_type::get);
  return connect(peer, same != channels_.end() ? same : channels_.begin());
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
  Log().info("connected to %s over %s", peer.name.text().c_str(), event.link->limits().device);
  job_report::add_text(stat_wire::Record::Kind::kConnected, event.link->limits().device);
  Association* waiting = event.resumes ? nullptr : connecting(peer, channel);
  Association& association = waiting != nullptr ? *waiting : add(peer, channel);
  if (event.resumes) association.flow().fail_and_drop_packets(Status::kProtocol);
  association.attach(held, event);
  ++shared_.reporter.counters.connections;
  upkeep_.add(association);
}

void Router::on_side_link(Channel& channel, const Event& event) {
  Association* association = find(channel, event);
  WEFT_ASSERT(association != nullptr, "a side link came after its main link had closed");
  event.link->user = association;
  association->flow().attach_side(channel, *event.link);
}

void Router::on_unreachable(Held& held, Channel& channel, const Event& event) {
  const bool first = event.association == 0;
  Peer& peer = peers_.at(*event.peer);
  Association* waiting = first ? connecting(peer, channel) : find(channel, event);
  const auto next = std::ranges::find(channels_, &channel, &Channels::value_type::get) + 1;
  if (first && event.status == Status::kHostUnreachable && next != channels_.end() &&
      std::exchange(peer.closed_on, nullptr) == nullptr) {
    if (waiting == nullptr) return;
    waiting->flow().fail(Status::kCanceled);
    return replace_current(held, peer, next);
  }
  if (first)
    Log().warn("cannot connect to %s: %s", event.peer->text().c_str(), describe(event.status));
  if (waiting != nullptr) waiting->recovery().on_unreachable(event.status);
}

void Router::on_closing(Held& held, Association& association) noexcept {
  upkeep_.stop_counting(association);
  if (association.state() != State::kHalfClosed) return;
  Peer& peer = peers_.at(association.flow().peer());
  peer.closed_on = &association.recovery().channel();
  if (peer.current == &association) replace_current(held, peer);
}

void Router::remove(Held& held, Association& association) noexcept {
  const Flow& flow = association.flow();
  Peer& peer = peers_.at(flow.peer());
  if (flow.links_had() != 0)
    peer.closed_on =
        association.state() == State::kClosed ? &association.recovery().channel() : nullptr;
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
void Router::replace_current(Held& held, Peer& peer,
                             std::optional<Channels::const_iterator> channel) noexcept {
  Backlog& backlog = std::exchange(peer.current, nullptr)->backlog();
  const auto next = std::ranges::find_if(peer.associations, [&](Association& one) {
    return one.state() < State::kHalfClosed && !one.flow().failed() &&
           (peer.closed_on == nullptr || peer.closed_on == &one.recovery().channel());
  });
  Status status = Status::kOk;
  if (next != peer.associations.end()) {
    make_current(peer, *next);
  } else if (!backlog.empty()) {
    const Status thrown =
        attempt([&] { status = channel ? connect(peer, *channel) : connect(peer); });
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
