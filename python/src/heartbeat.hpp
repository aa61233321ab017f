#pragma once

#include <rdma/fi_endpoint.h>

#include <atomic>
#include <map>

#include "matcher.hpp"
#include "sleeper.hpp"

namespace weft::python {

// Fails the receives that wait for a dead peer.
//
// To the provider, a receive that has met no message belongs to no peer, and never fails. A read
// does. So a peer for which a receive has waited a whole interval is sent a ping: a read of no
// bytes, which needs nothing of that process. If it fails, so do the receives that were posted
// before it. Later ones may be meant for a successor at the same address.
//
// The endpoint's mutex guards all but is_due(). It must outlast the fid_ep, which has its pings.
class Heartbeat {
 public:
  static constexpr std::chrono::milliseconds kInterval{500};

  bool is_due() const noexcept { return Clock::now() >= due_.load(std::memory_order_relaxed); }
  void beat(fid_ep& endpoint, Matcher& matcher);
  // Takes the CQ entry of an operation of Kind::kPing, and destroys that.
  void complete(Operation& ping, int error, Matcher& matcher);

 private:
  std::atomic<Deadline> due_{};
  uint64_t last_ticket_ = 0;             // the Matcher's, at the last beat
  std::map<uint64_t, Operation> pings_;  // by the peer's number
};

}  // namespace weft::python
