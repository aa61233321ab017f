#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "util/fd.hpp"

namespace weft {

// Wakes every thread that sleeps on its descriptor. Ringing costs one load while nobody listens.
//
// A sleeper makes a Listener, checks its condition, and then polls fd(). Whoever changes the
// condition rings afterwards.
class Bell {
 public:
  class Listener {
   public:
    // The descriptor is cleared only once every listener of an earlier ring has woken. Otherwise
    // one of them could miss that ring.
    explicit Listener(Bell& bell) : bell_(bell) {
      const std::lock_guard guard(bell.mutex_);
      if (bell.rung_for_ == 0) bell.signal_.clear();
      ++bell.listening_;
      round_ = bell.round_;
      bell.armed_ = true;
    }
    ~Listener() {
      const std::lock_guard guard(bell_.mutex_);
      --(round_ == bell_.round_ ? bell_.listening_ : bell_.rung_for_);
    }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

   private:
    Bell& bell_;
    uint64_t round_ = 0;
  };

  int fd() const noexcept { return signal_.fd(); }

  // The first ring after a Listener was made raises the descriptor, even if that Listener is gone.
  // fi_trywait relies on this.
  void ring() noexcept {
    if (armed_) [[unlikely]] {
      ring_armed();
    }
  }

 private:
  [[gnu::noinline]] void ring_armed() noexcept {
    const std::lock_guard guard(mutex_);
    armed_ = false;
    ++round_;
    rung_for_ += std::exchange(listening_, 0);
    signal_.raise();
  }

  std::atomic<bool> armed_{false};
  std::mutex mutex_;
  uint64_t round_ = 0;
  uint32_t listening_ = 0;
  uint32_t rung_for_ = 0;
  Signal signal_;
};

}  // namespace weft
