#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cerrno>
#include <mutex>

namespace weft {

// Keeps the list of descriptors that a forked child must not inherit, as Linux has no FD_CLOFORK.
// A child that kept them would keep its parent's connections and ports alive after the parent died.
//
// While a ForkLock exists, fork() waits. Open and mark a descriptor under one, and unmark and close
// it under one, so that no child is forked between the two steps. It is a leaf, and not recursive.
class ForkLock {
 public:
  ForkLock() noexcept {
    pthread_once(&registered_,
                 [] { pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, in_child); });
    mutex_.lock();
  }
  ForkLock(const ForkLock&) = delete;
  ~ForkLock() { mutex_.unlock(); }

  // Both ignore a negative number.
  void mark(int fd) const noexcept {
    if (!in_range(fd)) return;
    marked_[fd] = true;
    end_ = std::max(end_, fd + 1);
  }
  void unmark(int fd) const noexcept {
    if (in_range(fd)) marked_[fd] = false;
  }

 private:
  // Four times the kernel's default ceiling. The list is static, so that marking cannot fail.
  static constexpr int kMostDescriptors = 1 << 22;

  static bool in_range(int fd) noexcept { return fd >= 0 && fd < kMostDescriptors; }

  // The child's copies of our objects still have the numbers, and must not reach a file that the
  // child opens later. So each number gets an empty epoll instance, which refuses reads and writes.
  static void in_child() noexcept {
    const int saved = errno;
    const int inert = end_ != 0 ? epoll_create1(EPOLL_CLOEXEC) : -1;
    for (int fd = 0; fd < end_; ++fd) {
      if (!marked_[fd]) continue;
      marked_[fd] = false;
      if (dup3(inert, fd, O_CLOEXEC) < 0) close(fd);
    }
    if (inert >= 0) close(inert);
    end_ = 0;
    errno = saved;
    mutex_.unlock();
  }

  static constinit inline pthread_once_t registered_ = PTHREAD_ONCE_INIT;
  static constinit inline std::mutex mutex_;
  static constinit inline std::bitset<kMostDescriptors> marked_;
  static constinit inline int end_ = 0;  // past the highest number that has been marked
};

}  // namespace weft
