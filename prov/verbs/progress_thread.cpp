#include "prov/verbs/progress_thread.hpp"

#include <algorithm>

#include "prov/verbs/rdm/engine.hpp"
#include "util/thread.hpp"

namespace weft::verbs {
namespace {

// Each look interrupts a core, so they get rarer while the application keeps polling.
constexpr int kShortestPauseMilliseconds = 1;
constexpr int kLongestPauseMilliseconds = 4;

}  // namespace

ProgressThread::ProgressThread(Driven& domain_engine, Roster& roster)
    : domain_engine_(domain_engine),
      roster_(roster),
      thread_(start_service_thread("weft-progress", [this] { run(); })) {}

ProgressThread::~ProgressThread() {
  stopping_ = true;
  wake();
  thread_.join();
}

void ProgressThread::run() {
  int pause = -1;
  while (wake_.clear(), !stopping_) {
    bool any_left = false;
    const Status status = attempt([&] {
      sources_.assign(1, {.fd = wake_.fd(), .events = POLLIN});
      any_left = !take_turn(domain_engine_);
      roster_.for_each([&](Driven& engine) { any_left = !take_turn(engine) || any_left; });
    });
    pause = any_left || status != Status::kOk
                ? std::clamp(2 * pause, kShortestPauseMilliseconds, kLongestPauseMilliseconds)
                : -1;
    poll(sources_.data(), sources_.size(), pause);
  }
}

// Returns false for an engine that is left to the application.
bool ProgressThread::take_turn(Driven& engine) {
  if (engine.take_activity()) return false;
  engine.arm();
  for (const int descriptor : engine.descriptors()) sources_.push_back({descriptor, POLLIN});
  return true;
}

}  // namespace weft::verbs
