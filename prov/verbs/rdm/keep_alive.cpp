// Finding silent hosts. A connection is watched while anything waits for its peer, and at each tick
// its device is asked to reach the peer's. That needs nothing of the peer's process.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

void Engine::on_tick() noexcept {
  for (Connection& connection : watched_) {
    if (!connection.waits_for_peer()) {
      watched_.remove(connection);
    } else if (const Status status = connection.keep_alive(); status != Status::kOk) {
      fail(connection, status);
    }
  }
  close_idle_beyond(most_open_);
  connector_.want_ticks(!watched_.empty() || open_count_ > most_open_);
}

}  // namespace weft::verbs::rdm
