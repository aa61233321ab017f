#pragma once

#include <sys/epoll.h>

#include <array>
#include <unordered_map>

#include "util/fd.hpp"

namespace weft {

class Watcher {
 public:
  // May be called when there is nothing to read, and may destroy the watcher.
  virtual void on_readable() = 0;

 protected:
  ~Watcher() = default;
};

// The descriptors that a service thread looks after. All of it is under that thread's mutex.
class Watchers {
 public:
  // Readable while any of them is.
  int fd() const noexcept { return epoll_.get(); }

  void watch(int fd, Watcher& watcher) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    by_fd_[fd] = &watcher;
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return;
    const int error = errno;
    by_fd_.erase(fd);
    throw_errno(error, "epoll_ctl");
  }
  void unwatch(int fd) noexcept {
    if (by_fd_.erase(fd) != 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  }

  // Calls some of those whose descriptor is readable. One call may remove another's watcher.
  void dispatch() noexcept {
    std::array<epoll_event, 32> events{};
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      const auto found = by_fd_.find(events[i].data.fd);
      try {
        if (found != by_fd_.end()) found->second->on_readable();
      } catch (const std::exception&) {
        // Out of memory for an event. The descriptor stays watched.
      }
    }
  }

 private:
  Fd epoll_ = Fd::close_on_fork([] { return epoll_create1(EPOLL_CLOEXEC); }, "epoll_create1");
  std::unordered_map<int, Watcher*> by_fd_;
};

}  // namespace weft
