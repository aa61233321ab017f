#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace weft::python {

// An AV reuses the index of a removed address, and a program that still had it would reach another
// process. So the program and the CQ know a peer by a number that is never reused.
struct Peer {
  uint64_t number = 0;
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  std::string address;
  // Set before the index is freed, which happens under the endpoint's mutex.
  std::atomic<bool> removed{false};
};

using PeerPtr = std::shared_ptr<Peer>;

// The error of an operation whose peer the program has removed.
inline constexpr int kPeerRemoved = FI_ENOTCONN;

// An endpoint's peers. All but look_up() need the GIL.
class Peers {
 public:
  // The address has the size of the AV's.
  const Peer& add(fid_av& av, const std::string& address);
  // These two give null for one that is unknown or removed.
  PeerPtr find(uint64_t number) const noexcept;
  const Peer* find(const std::string& address) const noexcept;
  bool was_removed(uint64_t number) const noexcept { return number < added_ && !find(number); }

  // Between these two, the caller frees the index, and look_up() still finds the peer.
  void begin_removal(Peer& peer) noexcept;
  void end_removal(const Peer& peer) noexcept;
  PeerPtr look_up(uint64_t number) const noexcept;

 private:
  uint64_t added_ = 0;
  std::map<std::string, const Peer*> by_address_;
  // Changing it takes both the GIL and the mutex, and reading it either. Nothing waits under that.
  std::unordered_map<uint64_t, PeerPtr> by_number_;
  mutable std::mutex mutex_;
};

}  // namespace weft::python
