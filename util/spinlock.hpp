#pragma once

#include <sched.h>

#include <atomic>

namespace weft {

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Yields after a bounded spin, so that a descheduled owner does not cost a whole time slice.
class Spinlock {
 public:
  void lock() noexcept {
    if (locked_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait_and_lock();
    }
  }
  bool try_lock() noexcept { return !locked_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

 private:
  static constexpr int kSpinsBeforeYield = 128;

  [[gnu::noinline]] void wait_and_lock() noexcept {
    for (int spins = 0; locked_.load(std::memory_order_relaxed) || !try_lock();) {
      if (spins < kSpinsBeforeYield) {
        ++spins;
        cpu_relax();
      } else {
        sched_yield();
      }
    }
  }

  std::atomic<bool> locked_{false};
};

}  // namespace weft
