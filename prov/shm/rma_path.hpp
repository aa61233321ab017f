#pragma once

#include "prov/shm/connection.hpp"
#include "prov/shm/stager.hpp"
#include "util/deadline.hpp"

namespace weft::shm {

// A link's reads and writes of the peer's regions. It checks each against the peer's key table, and
// has the kernel copy it at once. Where that is refused, it stages it for the peer's process.
class RmaPath {
 public:
  explicit RmaPath(Connection& connection) noexcept : connection_(connection) {}

  // False if only the peer's CPU can check one of the operation's keys.
  static bool can_reach(const Access& access) noexcept;
  // Returns false if the rest has to wait for room. A fault goes into the operation's status.
  bool advance(Context& operation, bool writes) noexcept;

  // Whether all so far has been carried out.
  bool idle() const noexcept { return !stager_ || stager_->idle(); }
  // While it is not: keeps the operation until it is, and gives back those that need wait no more.
  void await(Context& operation) noexcept;
  void poll(List<Context>& completed) noexcept;
  List<Context>& awaiting() noexcept { return awaiting_; }

 private:
  PeerMemory::Result copy(Context& operation, Segment target, bool writes) noexcept;
  bool stage(Context& operation, bool writes) noexcept;

  Connection& connection_;
  std::unique_ptr<Stager> stager_;
  List<Context> awaiting_;
  Deadline patience_;  // with a peer that seems to poll
};

}  // namespace weft::shm
