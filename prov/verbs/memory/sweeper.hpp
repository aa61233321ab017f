#pragma once

#include <functional>

#include "util/thread.hpp"

namespace weft::verbs {

// A thread that calls `sweep` at short intervals. Once that returns false, the thread sleeps until
// wake(). Unlike the monitor's thread, it may take locks and free memory.
class Sweeper {
 public:
  explicit Sweeper(std::function<bool()> sweep) : sweep_(std::move(sweep)) {}

  void wake() noexcept { loop_.wake(); }

 private:
  static constexpr int kIntervalMilliseconds = 100;

  std::function<bool()> sweep_;
  bool is_active_ = false;
  ServiceLoop loop_{"weft-cache", [this](ServiceLoop& loop) {
                      loop.sleep(-1, is_active_ ? kIntervalMilliseconds : -1);
                      is_active_ = sweep_();
                    }};
};

}  // namespace weft::verbs
