#pragma once

#include <atomic>
#include <cstdint>

#include "util/spinlock.hpp"

namespace weft::softverbs {

// A lock that one thread takes nearly always, and the agent now and then. An atomic exchange costs
// a tenth of a small message, so the first thread to take it many times in a row goes on to use
// plain stores. Any other thread ends that bias, and pays for both with a membarrier call.
class BiasedLock {
 public:
  // Until this has been called no lock is biased. The first call takes some 10 ms, so the
  // agent makes it, at its first tick.
  static void allow_bias() noexcept;
  static bool is_bias_undecided() noexcept;

  [[gnu::always_inline]] void lock() noexcept {
    if (!try_lock_as_favourite()) [[unlikely]] {
      lock_plainly();
    }
  }

  [[gnu::always_inline]] void unlock() noexcept {
    if (held_plainly_) [[unlikely]] {
      held_plainly_ = false;
      return spinlock_.unlock();
    }
    favourite_inside_.store(false, std::memory_order_release);
  }

  // Only a hint, which leaves the bias alone.
  bool seems_held() const noexcept {
    return favourite_inside_.load(std::memory_order_relaxed) || spinlock_.seems_held();
  }

 private:
  static constexpr uint32_t kRunForBias = 4096;

  static const void* this_thread() noexcept { return __builtin_thread_pointer(); }

  [[gnu::always_inline]] bool try_lock_as_favourite() noexcept {
    if (favourite_.load(std::memory_order_relaxed) != this_thread()) return false;
    favourite_inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // end_bias() makes this a real one
    if (biased_.load(std::memory_order_acquire)) return true;
    favourite_inside_.store(false, std::memory_order_release);
    return false;
  }
  void lock_plainly() noexcept;
  void end_bias() noexcept;

  // It never changes once set, or a late store by the old one could undo the new one's.
  std::atomic<const void*> favourite_{nullptr};
  std::atomic<bool> favourite_inside_{false};
  std::atomic<bool> biased_{false};
  bool held_plainly_ = false;
  Spinlock spinlock_;
  uint32_t run_ = 0;  // how often in a row `last_` has taken the spinlock
  const void* last_ = nullptr;
};

}  // namespace weft::softverbs
