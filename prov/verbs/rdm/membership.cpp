// Taking connections over from the connector, and ending them.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

void Engine::read_mail(Held& held) {
  for (const Notice& notice : connector_.take_mail()) {
    switch (notice.kind) {
      case Notice::Kind::kEstablished: adopt(held, notice); break;
      case Notice::Kind::kLost: fail(*notice.connection, notice.status); break;
      case Notice::Kind::kUnreachable:
        Log().warn("cannot connect to %s: %s", notice.peer.text().c_str(), describe(notice.status));
        fail_backlog(held, peers_.at(notice.peer), notice.status);
    }
  }
  if (connector_.take_tick()) on_tick();
  if (connector_.take_question()) static_cast<void>(attempt([this] { list_waits(); }));
}

void Engine::adopt(Held& held, const Notice& notice) {
  Connection& connection = *notice.connection;
  Peer& peer = peers_.at(notice.peer);
  lane_of(connection).by_qp_number.insert(connection.qp_number(), connection);
  connection.peer = &peer;
  connection.origin = peer.origin.get();
  connection.rail().count_posted(notice.sent_early);
  peer.connections.push_back(connection);
  peer.connecting = false;
  const size_t sent =
      std::min(notice.sent_early, peer.handed_early);  // closing may have dropped them
  handed_early_ -= std::exchange(peer.handed_early, 0);
  peer.backlog_size -= sent;
  for (size_t i = 0; i < sent; ++i) {
    count_message(counters_.sent_eager, peer.backlog.front().capacity);
    finish(held, *peer.backlog.pop_front());
  }
  ++counters_.connections;
  stall(connection);
  count_open(connection);
  Log().info("connected to %s over %s", peer.name.text().c_str(),
             connection.rail().device().name.c_str());
}

void Engine::update_express(Peer& peer) const noexcept {
  Connection* route = peer.route();
  const bool open =
      route != nullptr && route->takes_operations() && peer.backlog.empty() && sending_;
  peer.express = open ? route : nullptr;
}

Engine::Lane& Engine::lane_of(const Connection& connection) noexcept {
  return lanes_[lanes_[0].rail == &connection.rail() ? 0 : 1];
}

// The first cause stands. tend() does the rest, as this may be in the middle of a batch.
void Engine::fail(Connection& connection, Status status) noexcept {
  if (connection.failed()) return;
  connection.error = status;
  update_express(*connection.peer);
  stall(connection);
  wake();
}

// For a failure over a packet, or later ones would overtake it.
void Engine::fail_deaf(Connection& connection, Status status) noexcept {
  connection.deaf = true;
  fail(connection, status);
}

void Engine::fail_for_violation(Connection& connection, const char* what) {
  fail_deaf(connection, Status::kProtocol);
  Log().warn("%s sent %s", connection.peer->name.text().c_str(), what);
}

void Engine::fail_lane(Lane& lane, int error) {
  if (!std::exchange(lane.broken, true)) {
    Log().warn("ibv_poll_cq on %s failed: %d", lane.rail->device().name.c_str(), error);
  }
  for (auto& known : peers_.all()) {
    for (Connection& connection : known.second.connections) {
      if (&connection.rail() == lane.rail) fail(connection, Status::kIo);
    }
  }
}

void Engine::unlist(Connection& connection) noexcept {
  connection.peer->connections.remove(connection);
  stalled_.remove(connection);
  if (connection.ListHook<Watched>::linked()) watched_.remove(connection);
  if (connection.ListHook<Throttled>::linked()) throttled_.remove(connection);
  uncount_open(connection);
  --counters_.connections;
}

// Some devices erase a queue pair's completions when it is destroyed, and others add more, so the
// CQ is emptied on both sides of that. No credits go back meanwhile, so emptying it ends.
void Engine::tear_down(Held& held, Connection& connection) {
  Lane& lane = lane_of(connection);
  const auto drain = [&] {
    while (poll_lane(held, lane)) {
    }
  };
  connector_.disconnect(connection);
  drain();
  connection.destroy_windows();
  connector_.destroy_qp(connection);
  drain();
  lane.by_qp_number.erase(connection.qp_number());
  Inbox::forget(connection);

  const Status error = connection.error;
  size_t failures = end_operations(held, connection);
  Peer& peer = *connection.peer;
  if (peer.route() == &connection && connection.parting < Parting::kSaid) {
    failures += peer.backlog_size;
    fail_backlog(held, peer, connection.error);
  }
  unlist(connection);
  connector_.destroy(connection);
  reroute(held, peer);
  if (failures != 0 && error != Status::kCanceled) {
    Log().warn("the connection to %s ended (%s), and %zu operations with it",
               peer.name.text().c_str(), describe(error), failures);
  }
}

// Returns how many failed.
size_t Engine::end_operations(Held& held, Connection& connection) noexcept {
  size_t failures = 0;
  const auto give_up = [&](Context& context) {
    const Exposure* exposure = Exposure::of(context);
    if (exposure != nullptr && exposure->verdict) return finish(held, context, *exposure->verdict);
    ++failures;
    ++counters_.errors;
    finish(held, context, connection.fate_of(context));
  };
  // These have their data; only the sender will not hear of it.
  while (Context* receive = connection.answers.pop_front()) finish(held, *receive);
  connection.abandon(Status::kCanceled, give_up);
  while (Context* send = connection.take_unanswered()) give_up(*send);
  for (List<Context>* list : {&connection.pulls, &connection.wanting, &connection.filling,
                              &connection.revoking, &connection.asked}) {
    while (Context* operation = list->pop_front()) give_up(*operation);
  }
  while (connection.replies.size() != 0) connection.replies.drop_first(reply_blocks_);
  return failures;
}

void Engine::fail_backlog(Held& held, Peer& peer, Status status) noexcept {
  while (Context* send = peer.backlog.pop_front()) finish(held, *send, status);
  counters_.errors += std::exchange(peer.backlog_size, 0);
  handed_early_ -= std::exchange(peer.handed_early, 0);
  peer.connecting = false;
}

}  // namespace weft::verbs::rdm
