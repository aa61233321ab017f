#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace weft {

// A mutex for the data path. Uncontended it is two inline atomic operations, where std::mutex
// costs some 60 instructions, half as much as a whole send.
class Mutex {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      wait_and_lock();
    }
  }
  bool try_lock() noexcept {
    int expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void unlock() noexcept {
    if (state_.exchange(kFree, std::memory_order_release) == kContended) [[unlikely]] {
      futex(FUTEX_WAKE_PRIVATE, 1);
    }
  }

 private:
  static constexpr int kFree = 0;
  static constexpr int kHeld = 1;
  static constexpr int kContended = 2;  // held, and another thread may be waiting

  [[gnu::noinline]] void wait_and_lock() noexcept {
    while (state_.exchange(kContended, std::memory_order_acquire) != kFree) {
      futex(FUTEX_WAIT_PRIVATE, kContended);
    }
  }
  [[gnu::noinline]] void futex(int operation, int value) noexcept {
    syscall(SYS_futex, &state_, operation, value, nullptr);
  }

  std::atomic<int> state_{kFree};
};

}  // namespace weft
