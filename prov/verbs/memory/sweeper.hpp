#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <memory>

#include "util/fd.hpp"
#include "util/thread.hpp"

namespace weft::verbs {

// A thread that calls `sweep` at short intervals. Once that returns false, the thread sleeps until
// wake(). Unlike the monitor's thread, it may take locks and free memory.
class Sweeper {
 public:
  explicit Sweeper(std::function<bool()> sweep)
      : sweep_(std::move(sweep)),
        thread_(
            std::make_unique<std::thread>(start_service_thread("weft-cache", [this] { run(); }))) {}

  // In a forked child there is no thread to join, and the signal is the parent's.
  ~Sweeper() {
    if (owner_ != getpid()) {
      static_cast<void>(thread_.release());
      return;
    }
    stopping_ = true;
    wake();
    thread_->join();
  }

  void wake() noexcept { wake_.raise(); }

 private:
  static constexpr int kIntervalMilliseconds = 100;

  void run() {
    for (bool active = false; !stopping_; active = sweep_()) {
      pollfd source{wake_.fd(), POLLIN};
      if (poll(&source, 1, active ? kIntervalMilliseconds : -1) > 0) wake_.clear();
    }
  }

  const pid_t owner_ = getpid();
  std::function<bool()> sweep_;
  std::atomic<bool> stopping_{false};
  Signal wake_;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace weft::verbs
