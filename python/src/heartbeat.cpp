#include "heartbeat.hpp"

#include <rdma/fi_rma.h>

#include <utility>

namespace weft::python {
namespace {

// Any other error is this host's own trouble, or an answer.
bool means_death(int error) noexcept {
  return error == FI_ECONNRESET || error == FI_ECONNREFUSED || error == FI_ETIMEDOUT ||
         error == FI_EHOSTUNREACH;
}

}  // namespace

void Heartbeat::beat(fid_ep& endpoint, Matcher& matcher) {
  if (!is_due()) return;
  due_ = Clock::now() + kInterval;
  const uint64_t before = std::exchange(last_ticket_, matcher.last_ticket());
  for (const PeerPtr& peer : matcher.awaited_peers(before)) {
    if (peer->removed) continue;
    const auto [entry, is_new] = pings_.try_emplace(peer->number, Operation::Kind::kPing);
    if (!is_new) continue;
    Operation& ping = entry->second;
    ping.peer = peer;
    ping.result.ticket = last_ticket_;
    const ssize_t status = fi_read(&endpoint, nullptr, 0, nullptr, peer->index, 0, 0, &ping);
    if (status != 0) complete(ping, static_cast<int>(-status), matcher);
  }
}

void Heartbeat::complete(Operation& ping, int error, Matcher& matcher) {
  if (means_death(error)) matcher.fail_receives(*ping.peer, error, ping.result.ticket);
  pings_.erase(uint64_t{ping.peer->number});
}

}  // namespace weft::python
