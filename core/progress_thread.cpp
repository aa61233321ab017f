#include "core/progress_thread.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "util/thread.hpp"

namespace weft {
namespace {

using Activity = ProgressSource::Activity;

// These are the pauses, in milliseconds, between checks on an application that is polling. Each
// check interrupts a core, so the pause grows while the application is found inside a poll.
int next_pause(int last, Activity activity) noexcept {
  constexpr int kLongest = 8;
  if (activity == Activity::kNone) return -1;
  return activity == Activity::kOver ? 1 : std::clamp(2 * last, 1, kLongest);
}

}  // namespace

ProgressThread::ProgressThread(ProgressSet& sources)
    : sources_(sources), thread_(start_service_thread("weft-progress", [this] { run(); })) {}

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
      descriptors_.assign(1, {.fd = wake_.fd(), .events = POLLIN});
      sources_.for_each([&](ProgressSource& source) { most = std::max(most, take_turn(source)); });
    });
    pause = next_pause(pause, status == Status::kOk ? most : Activity::kOver);
    poll(descriptors_.data(), descriptors_.size(), pause);
  }
}

Activity ProgressThread::take_turn(ProgressSource& source) {
  const Activity activity = source.take_activity();
  if (activity != Activity::kNone) return activity;
  source.arm();
  for (const int descriptor : source.descriptors()) descriptors_.push_back({descriptor, POLLIN});
  return activity;
}

}  // namespace weft
