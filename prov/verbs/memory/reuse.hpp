#pragma once

#include <chrono>
#include <ctime>
#include <map>
#include <tuple>
#include <utility>

#include "prov/verbs/memory/range.hpp"

namespace weft::verbs {

// A buffer counts as reused while its uses are closer together than this. Registering it again
// after a longer pause costs a small share of that pause.
inline constexpr std::chrono::milliseconds kReuseInterval{500};

inline std::chrono::nanoseconds coarse_time() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// Remembers recent cache misses, to tell a buffer's second use from its first.
class ReuseFilter {
 public:
  struct Use {
    std::chrono::nanoseconds time;
    int64_t page_faults;
  };

  // Records a use, and says whether an entry made at the previous one would have been a hit now.
  // After a yes the buffer starts afresh, so an address that is freed after each use is not taken
  // for a reused buffer every time.
  bool is_reuse(const void* partition, const Range& range, const Use& use) {
    if (last_use_.size() == kMaxRemembered) last_use_.clear();
    const auto [known, is_new] = last_use_.try_emplace({partition, range.start, range.end}, use);
    if (use.time < known->second.time) return false;
    const Use previous = std::exchange(known->second, use);
    if (is_new || use.time - previous.time >= kReuseInterval) return false;
    if (use.page_faults != previous.page_faults) return false;
    last_use_.erase(known);
    return true;
  }

  // For a buffer that could not be watched: its uses do not count for a while.
  void pass_over(const void* partition, const Range& range, std::chrono::nanoseconds now) {
    last_use_[{partition, range.start, range.end}] = {now + kReuseInterval, 0};
  }

 private:
  static constexpr size_t kMaxRemembered = 16384;

  std::map<std::tuple<const void*, uintptr_t, uintptr_t>, Use> last_use_;
};

}  // namespace weft::verbs
