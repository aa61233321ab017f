#pragma once

#include "prov/rdm/association.hpp"

namespace weft::rdm {

// What an endpoint does for its associations as time passes. It finds silent hosts, by keeping a
// link alive while anything waits for its peer, and it closes idle associations beyond a limit.
class Upkeep {
 public:
  explicit Upkeep(size_t most_open) noexcept : most_open_(most_open) {}

  // Call when the association has its link.
  void add(Association& association) noexcept;
  void remove(Association& association) noexcept;
  // Call when something may have begun to wait for the association's peer.
  void keep_alive(Association& association) noexcept {
    if (association.ListHook<KeptAlive>::linked()) return;
    kept_alive_.push_back(association);
    wants_ticks_.store(true, std::memory_order_relaxed);
  }
  // Call when the association has begun to close.
  void stop_counting(Association& association) noexcept;

  // Any thread may ask. An endpoint with nothing to look after is not woken.
  bool wants_ticks() const noexcept { return wants_ticks_.load(std::memory_order_relaxed); }
  void on_tick() noexcept;

 private:
  void close_idle_beyond(size_t limit) noexcept;

  List<Association, KeptAlive> kept_alive_;
  List<Association, Closable> closable_;  // the longest unused first
  size_t closable_count_ = 0;
  size_t most_open_;
  std::atomic<bool> wants_ticks_{false};
};

}  // namespace weft::rdm
