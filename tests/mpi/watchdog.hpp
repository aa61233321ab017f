#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "tests/mpi/harness.hpp"

namespace weft::mpi_test {

// Ends the process, naming the stage, when one stage outlasts the limit. It makes no MPI call,
// since MPI is what hangs; the launcher ends the other ranks.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::seconds limit) : thread_([this, limit] { watch(limit); }) {}

  ~Watchdog() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  void begin(const char* stage) {
    const std::lock_guard lock(mutex_);
    enter_stage(stage);
    ++stages_;
    changed_.notify_one();
  }

 private:
  static constexpr int kTimedOut = 124;  // as timeout(1)

  void watch(std::chrono::seconds limit) {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      const int watched = stages_;
      if (changed_.wait_for(lock, limit, [&] { return stopping_ || stages_ != watched; })) continue;
      report("timed out");
      std::_Exit(kTimedOut);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  int stages_ = 0;
  bool stopping_ = false;
  std::thread thread_;  // last, as it uses the others
};

}  // namespace weft::mpi_test
