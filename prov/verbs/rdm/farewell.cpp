// Closing idle connections, unseen by either application.
//
// A side says kFarewell once all its operations on a connection have ended, and starts no more
// there. When its device reports that packet's arrival it may dial again, since both connections
// fill the same CQ at the peer and so keep their order. Neither side waits for the other's process.
// The connection ends when both have said it.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

// Bounds the search when nearly all connections are in use.
constexpr size_t kMostSpared = 64;

bool has_work(Connection& connection) noexcept {
  return connection.waits_for_peer() || connection.failed() || !connection.has_credits() ||
         connection.ListHook<Throttled>::linked() ||
         (connection.inlet != nullptr && connection.inlet->owed_answers != 0);
}

}  // namespace

// Without a shared receive queue there is no single CQ, and such connections stay.
void Engine::count_open(Connection& connection) noexcept {
  if (connection.rail().srq() == nullptr) return;
  close_idle_beyond(most_open_ - 1);
  open_.push_back(connection);
  if (++open_count_ > most_open_) connector_.want_ticks(true);
}

void Engine::uncount_open(Connection& connection) noexcept {
  if (!connection.ListHook<Open>::linked()) return;
  open_.remove(connection);
  --open_count_;
}

// One that has been used since the last look gets a second chance.
void Engine::close_idle_beyond(size_t limit) noexcept {
  for (size_t spared = 0; open_count_ > limit && spared < kMostSpared;) {
    Connection& oldest = open_.front();
    if (oldest.take_activity() || has_work(oldest)) {
      open_.push_back(*open_.pop_front());
      ++spared;
    } else {
      leave(oldest);
    }
  }
}

void Engine::leave(Connection& connection) noexcept {
  uncount_open(connection);
  if (connection.parting == Parting::kNo) connection.parting = Parting::kWanted;
  stall(connection);
}

void Engine::on_farewell(Connection& connection) noexcept {
  connection.heard_farewell = true;
  leave(connection);
}

// Returns whether nothing is left to do for now.
bool Engine::part(Held& held, Connection& connection) {
  Peer& peer = *connection.peer;
  if (connection.parting == Parting::kWanted) {
    const bool needed =
        !connection.idle() || (peer.route() == &connection && !peer.backlog.empty());
    if (needed || !connection.can_send(Op::kFarewell, 0)) return false;
    const Status status = connection.say_farewell();
    status == Status::kOk ? update_express(peer) : fail(connection, status);
  }
  if (connection.parting == Parting::kSaid && connection.farewell_has_arrived()) {
    connection.parting = Parting::kArrived;
    reroute(held, peer);
  }
  if (connection.parting != Parting::kArrived) return false;
  if (connection.heard_farewell) fail(connection, Status::kConnectionReset);
  return true;
}

// For a peer whose route has changed, with no fault of its backlog.
void Engine::reroute(Held& held, Peer& peer) noexcept {
  update_express(peer);
  if (peer.backlog.empty()) return;
  if (Connection* route = peer.route()) return stall(*route);
  Status status = Status::kOk;
  const Status thrown = attempt([&] { status = dial(peer); });
  if (thrown != Status::kOk) status = thrown;
  if (status != Status::kOk) fail_backlog(held, peer, status);
}

}  // namespace weft::verbs::rdm
