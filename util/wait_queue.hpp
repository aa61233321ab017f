#pragma once

#include <semaphore.h>

#include <functional>
#include <mutex>

#include "util/deadline.hpp"
#include "util/list.hpp"

namespace weft {

// The threads that wait for one event source. The first is the leader, which alone sleeps on that
// source. The others sleep until they lead or until the leader finds their wait over, so an event
// wakes two threads however many wait.
class WaitQueue {
 public:
  class Waiter : public ListHook<> {
   public:
    // The leader's thread calls `due`, which must outlast this.
    template <class Due>
    Waiter(WaitQueue& queue, const Due& due) : queue_(queue), due_(std::cref(due)) {
      sem_init(&woken_, 0, 0);
      const std::lock_guard guard(queue_.mutex_);
      queue_.waiters_.push_back(*this);
    }
    ~Waiter() {
      const std::lock_guard guard(queue_.mutex_);
      const bool led = is_first();
      queue_.waiters_.remove(*this);
      if (led && !queue_.waiters_.empty()) sem_post(&queue_.waiters_.front().woken_);
      sem_destroy(&woken_);
    }

    bool leads() const {
      const std::lock_guard guard(queue_.mutex_);
      return is_first();
    }

    // Returns false if the deadline has passed or a signal handler has run. It is a cancellation
    // point.
    bool sleep(const Deadline& deadline) {
      const timespec end = deadline.on_monotonic_clock();
      return sem_clockwait(&woken_, CLOCK_MONOTONIC, &end) == 0;
    }

   private:
    friend WaitQueue;

    bool is_first() const noexcept { return &queue_.waiters_.front() == this; }

    WaitQueue& queue_;
    std::function<bool()> due_;
    sem_t woken_;
  };

  // The leader calls this before it sleeps.
  void wake_due() {
    const std::lock_guard guard(mutex_);
    for (Waiter& waiter : waiters_) {
      if (!waiter.is_first() && waiter.due_()) sem_post(&waiter.woken_);
    }
  }

 private:
  std::mutex mutex_;
  List<Waiter> waiters_;
};

}  // namespace weft
