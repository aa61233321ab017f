#pragma once

#include <sys/uio.h>

#include <deque>
#include <mutex>

#include "util/fd.hpp"

namespace weft::softverbs {

// Events behind a descriptor that the application may poll, or make non-blocking.
template <class T>
class EventQueue {
 public:
  int fd() const noexcept { return fd_.get(); }

  void push(T event) {
    const std::lock_guard guard(mutex_);
    events_.push_back(std::move(event));
    eventfd_write(fd(), 1);
  }

  // Consumes one wake-up; false, with errno, if a non-blocking descriptor has none.
  // The event that caused it may have been withdrawn since.
  bool wait() {
    eventfd_t one = 0;
    return eventfd_read(fd(), &one) == 0;
  }

  // Calls `taken` with the oldest event, if any, before it can be withdrawn.
  template <class Fn>
  T pop(Fn taken) {
    const std::lock_guard guard(mutex_);
    if (events_.empty()) return T{};
    T event = std::move(events_.front());
    events_.pop_front();
    taken(event);
    return event;
  }

  template <class Predicate>
  void withdraw(Predicate matches) noexcept {
    const std::lock_guard guard(mutex_);
    for (size_t count = std::erase_if(events_, matches); count > 0; --count) cancel_wakeup();
  }

 private:
  // Or poll() would promise an event that a read then blocks for. This must not block itself,
  // whatever the descriptor's mode, as a waiter may have taken the wake-up already.
  void cancel_wakeup() noexcept {
    eventfd_t one = 0;
    const iovec into{&one, sizeof one};
    const int saved = errno;
    if (preadv2(fd(), &into, 1, -1, RWF_NOWAIT) < 0) errno = saved;
  }

  Fd fd_ = Fd::close_on_fork([] { return eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE); }, "eventfd");
  std::mutex mutex_;
  std::deque<T> events_;
};

}  // namespace weft::softverbs
