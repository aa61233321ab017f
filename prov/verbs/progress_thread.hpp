#pragma once

#include <poll.h>

#include <thread>

#include "prov/verbs/driven.hpp"
#include "prov/verbs/roster.hpp"

namespace weft::verbs {

// FI_PROGRESS_AUTO: drives a domain's engines, and sleeps while they have no work. It leaves an
// engine to the application while that is polling it, because events would only slow it down.
class ProgressThread {
 public:
  ProgressThread(Driven& domain_engine, Roster& roster);
  ~ProgressThread();

  // Call when the roster has changed.
  void wake() noexcept { wake_.raise(); }

 private:
  void run();
  Driven::Activity take_turn(Driven& engine);

  Driven& domain_engine_;
  Roster& roster_;
  std::atomic<bool> stopping_{false};
  Signal wake_;
  std::vector<pollfd> sources_;
  std::thread thread_;
};

}  // namespace weft::verbs
