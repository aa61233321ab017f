#pragma once

#include "prov/rdm/association.hpp"

namespace weft::rdm {

// What an endpoint does for its associations as time passes. It gives each its ticks, until none
// needs more, and it closes idle ones beyond a limit.
class Upkeep {
 public:
  explicit Upkeep(size_t most_open) noexcept : most_open_(most_open) {}

  // Call when the association has its first link.
  void add(Association& association) noexcept;
  void remove(Association& association) noexcept;
  // Call when the association has begun to close.
  void stop_counting(Association& association) noexcept;

  // Call when an association may have sent something, or have begun to wait.
  void request_ticks() noexcept { wants_ticks_.store(true, std::memory_order_relaxed); }
  // Any thread may ask. An endpoint with nothing to look after is not woken.
  bool wants_ticks() const noexcept { return wants_ticks_.load(std::memory_order_relaxed); }
  void on_tick() noexcept;

 private:
  void close_idle_beyond(size_t limit) noexcept;

  List<Association, Ticked> ticked_;
  List<Association, Closable> closable_;  // the longest unused first
  size_t closable_count_ = 0;
  size_t most_open_;
  std::atomic<bool> wants_ticks_{false};
};

}  // namespace weft::rdm
