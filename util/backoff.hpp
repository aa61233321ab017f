#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "util/deadline.hpp"

namespace weft {

// Calls `done` until it returns true or the deadline passes, and returns its last answer.
// It yields between the first calls, then sleeps for longer and longer, up to a millisecond.
template <class Predicate>
bool poll_until(const Deadline& deadline, Predicate done) {
  constexpr unsigned kYields = 256;
  constexpr unsigned kLongestSleepMicroseconds = 1000;
  for (unsigned round = 0; !done();) {
    if (deadline.passed()) return false;
    round = std::min(round + 1, kYields + kLongestSleepMicroseconds);
    round <= kYields ? sched_yield() : usleep(round - kYields);
  }
  return true;
}

}  // namespace weft
