#pragma once

#include <atomic>

#include "util/bell.hpp"

namespace weft {

// The two values of a counter. They are atomic because endpoints under different locks may share
// it.
class CounterValues {
 public:
  // `bell` is null if nobody can sleep on the counter.
  explicit CounterValues(Bell* bell) noexcept : bell_(bell) {}

  uint64_t successes() const noexcept { return successes_; }
  uint64_t errors() const noexcept { return errors_; }

  void add(uint64_t count) noexcept { changed(successes_ += count); }
  void add_errors(uint64_t count) noexcept { changed(errors_ += count); }
  void set(uint64_t value) noexcept { changed(successes_ = value); }
  void set_errors(uint64_t value) noexcept { changed(errors_ = value); }

 private:
  void changed(uint64_t /*value*/) noexcept {
    if (bell_ != nullptr) bell_->ring();
  }

  std::atomic<uint64_t> successes_{0};
  std::atomic<uint64_t> errors_{0};
  Bell* bell_;
};

}  // namespace weft
