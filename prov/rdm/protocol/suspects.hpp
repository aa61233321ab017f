#pragma once

#include <cstdint>
#include <utility>

namespace weft::rdm {

// Finds the read or write that has a bad key, on links that only break over it. Each operation is
// tried alone, and the one under which the link keeps breaking is at fault. The peer may be doing
// the same, so before a trial the link has to last for some round trips, of a number that differs
// between the two.
class Suspects {
 public:
  bool must_wait() const noexcept { return round_trips_due_ != 0; }
  void on_round_trip() noexcept { --round_trips_due_; }
  void on_trial() noexcept { on_trial_ = true; }
  // The first operation has ended in another way.
  void acquit() noexcept { *this = {}; }

  // Returns whether the first operation is at fault. `salt` differs for each link and end.
  bool on_break(bool unexplained, uint64_t salt) noexcept {
    constexpr uint8_t kStrikes = 4;
    if (!unexplained) return acquit(), false;
    if (std::exchange(on_trial_, false) && ++strikes_ == kStrikes) return acquit(), true;
    round_trips_due_ = static_cast<uint8_t>(salt * 0x9E3779B97F4A7C15 >> (61 - strikes_));
    return false;
  }

 private:
  uint8_t round_trips_due_ = 0;
  uint8_t strikes_ = 0;
  bool on_trial_ = false;
};

}  // namespace weft::rdm
