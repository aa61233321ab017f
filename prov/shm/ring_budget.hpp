#pragma once

#include <algorithm>

#include "prov/shm/layout.hpp"

namespace weft::shm {

// Decides how many of a channel's outgoing rings may be large, so that with 256 peers all of them
// fit in 4 MiB. A ring grows when it first fills, if it may, and gives way when it is idle and
// another is waiting.
class RingBudget {
 public:
  void add_ring() noexcept { ++rings_; }
  void remove_ring() noexcept { --rings_; }

  // A spill counts as this many large rings.
  static constexpr size_t kSpill =
      (Half::kLeastSpill - 1) / (Half::kLeastLarge - Half::kLeastSmall) + 1;

  bool take(size_t rings) noexcept {
    is_wanted_ = large_ + rings > most_large();
    large_ += is_wanted_ ? 0 : rings;
    return !is_wanted_;
  }
  void give_back(size_t rings) noexcept { large_ -= rings; }

  bool is_exceeded() const noexcept { return large_ > most_large(); }
  // Whether a ring has been refused since the last that grew or began to shrink.
  bool is_wanted() const noexcept { return is_wanted_; }
  void on_shrinking() noexcept { is_wanted_ = false; }

 private:
  size_t most_large() const noexcept {
    constexpr size_t kBytes = 3800 << 10;
    constexpr size_t kAssured = 3;
    const size_t left = kBytes - std::min(kBytes, rings_ * Half::kLeastSmall);
    return std::max(kAssured, left / (Half::kLeastLarge - Half::kLeastSmall));
  }

  size_t rings_ = 0;
  size_t large_ = 0;
  bool is_wanted_ = false;
};

}  // namespace weft::shm
