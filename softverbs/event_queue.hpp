#pragma once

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
    std::erase_if(events_, matches);
  }

 private:
  Fd fd_{eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), "eventfd"};
  std::mutex mutex_;
  std::deque<T> events_;
};

}  // namespace weft::softverbs
