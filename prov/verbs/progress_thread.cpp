#include "prov/verbs/progress_thread.hpp"

#include <algorithm>

#include "prov/verbs/rdm/engine.hpp"
#include "util/thread.hpp"

namespace weft::verbs {
namespace {

using Activity = Driven::Activity;

// In milliseconds. Each look interrupts a core, so they get rarer while the application is found in
// the middle of a poll.
int next_pause(int last, Activity activity) noexcept {
  constexpr int kLongest = 8;
  if (activity == Activity::kNone) return -1;
  return activity == Activity::kOver ? 1 : std::clamp(2 * last, 1, kLongest);
}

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
    Activity most = Activity::kNone;
    const Status status = attempt([&] {
      sources_.assign(1, {.fd = wake_.fd(), .events = POLLIN});
      most = take_turn(domain_engine_);
      roster_.for_each([&](Driven& engine) { most = std::max(most, take_turn(engine)); });
    });
    pause = next_pause(pause, status == Status::kOk ? most : Activity::kOver);
    poll(sources_.data(), sources_.size(), pause);
  }
}

Activity ProgressThread::take_turn(Driven& engine) {
  const Activity activity = engine.take_activity();
  if (activity != Activity::kNone) return activity;
  engine.arm();
  for (const int descriptor : engine.descriptors()) sources_.push_back({descriptor, POLLIN});
  return activity;
}

}  // namespace weft::verbs
