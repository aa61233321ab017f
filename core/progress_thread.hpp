#pragma once

#include <poll.h>

#include <thread>

#include "core/progress_set.hpp"

namespace weft {

// FI_PROGRESS_AUTO: polls a domain's sources, and sleeps while they have no work. It leaves a
// source to the application while that is polling it, because events would only slow it down.
class ProgressThread {
 public:
  explicit ProgressThread(ProgressSet& sources);
  ~ProgressThread();

  // Call when the set has changed.
  void wake() noexcept { wake_.raise(); }

 private:
  void run();
  ProgressSource::Activity take_turn(ProgressSource& source);

  ProgressSet& sources_;
  std::atomic<bool> stopping_{false};
  Signal wake_;
  std::vector<pollfd> descriptors_;
  std::thread thread_;
};

}  // namespace weft
