#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace weft {

// Remembers which thread was the last to come by, with no system call while that stays the same.
class LastThread {
 public:
  void note() noexcept {
    if (handle_ == pthread_self()) return;
    handle_ = pthread_self();
    id_.store(gettid(), std::memory_order_relaxed);
  }

  // Any thread may ask.
  bool is_another_live_thread() const noexcept {
    const pid_t id = id_.load(std::memory_order_relaxed);
    return id != 0 && id != gettid() && tgkill(getpid(), id, 0) == 0;
  }

 private:
  pthread_t handle_{};
  std::atomic<pid_t> id_{0};
};

}  // namespace weft
