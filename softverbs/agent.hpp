#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "util/fd.hpp"

namespace weft::softverbs {

// The thread that stands in for the NIC where the application is not calling. It sleeps until a
// watched socket is readable or a tick was requested, and acts under the device's mutex.
class Agent {
 public:
  class Watcher {
   public:
    // May be called when there is nothing to read, and may destroy the watcher.
    virtual void on_readable() = 0;

   protected:
    ~Watcher() = default;
  };

  Agent(std::mutex& device_mutex, std::function<void()> tick);
  ~Agent();

  // Both under the device's mutex.
  void watch(int fd, Watcher& watcher);
  void unwatch(int fd) noexcept;

  // Has the tick called once, a few milliseconds from now. Any thread, any lock.
  void request_tick() noexcept {
    if (!tick_requested_.exchange(true)) wake_.raise();
  }

 private:
  void add(int fd);
  void run() noexcept;
  void dispatch(int fd) noexcept;

  std::mutex& device_mutex_;
  std::function<void()> tick_;
  Fd epoll_;
  Signal wake_;
  std::unordered_map<int, Watcher*> watchers_;
  std::atomic<bool> tick_requested_{false};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace weft::softverbs
