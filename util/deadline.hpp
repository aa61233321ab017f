#pragma once

#include <algorithm>
#include <chrono>
#include <climits>
#include <compare>
#include <cstdint>
#include <ctime>

namespace weft {

class Deadline {
  using Clock = std::chrono::steady_clock;

 public:
  Deadline() = default;  // never passes
  explicit Deadline(Clock::duration from_now) noexcept : end_(Clock::now() + from_now) {}

  // Takes milliseconds as poll() and libfabric do: a negative timeout never passes.
  static Deadline from_timeout(int milliseconds) noexcept {
    return milliseconds < 0 ? Deadline() : Deadline(std::chrono::milliseconds(milliseconds));
  }

  bool never() const noexcept { return end_ == Clock::time_point::max(); }
  bool passed() const noexcept { return Clock::now() >= end_; }

  auto operator<=>(const Deadline&) const = default;  // NOLINT(modernize-use-nullptr)

  int remaining_milliseconds() const noexcept {
    if (never()) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(end_ - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
  }

  timespec on_monotonic_clock() const noexcept {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(end_);
    return {seconds.time_since_epoch().count(), std::chrono::nanoseconds(end_ - seconds).count()};
  }

 private:
  Clock::time_point end_ = Clock::time_point::max();
};

}  // namespace weft
