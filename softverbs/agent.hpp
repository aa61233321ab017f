#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "util/watchers.hpp"

namespace weft::softverbs {

// The thread that stands in for the NIC where the application is not calling. It sleeps until a
// watched socket is readable or a tick was requested, and acts under the device's mutex.
class Agent {
 public:
  Agent(std::mutex& device_mutex, std::function<void()> tick);
  ~Agent();

  // Both under the device's mutex.
  void watch(int fd, Watcher& watcher) { watchers_.watch(fd, watcher); }
  void unwatch(int fd) noexcept { watchers_.unwatch(fd); }

  // Has the tick called once, a few milliseconds from now. Any thread, any lock.
  void request_tick() noexcept {
    if (!tick_requested_.exchange(true)) wake_.raise();
  }

 private:
  void run() noexcept;

  std::mutex& device_mutex_;
  std::function<void()> tick_;
  Signal wake_;
  Watchers watchers_;
  std::atomic<bool> tick_requested_{false};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace weft::softverbs
