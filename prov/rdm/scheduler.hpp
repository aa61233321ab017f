#pragma once

#include "core/progress_source.hpp"
#include "util/list.hpp"

namespace weft::rdm {

// The associations that have something to send, or that have to end.
//
// Handling an event never sends anything: it only schedules its association, and the engine flushes
// those after the poll. So a batch of events costs each peer one batch of packets.
class Scheduler {
 public:
  struct Task : ListHook<Scheduler> {
    bool added = false;  // since its last flush began
  };

  explicit Scheduler(ProgressSource& engine) noexcept : engine_(engine) {}

  void add(Task& task) noexcept {
    task.added = true;
    if (!task.linked()) due_.push_back(task);
  }
  // For a task that no flush is sure to follow.
  void add_and_wake(Task& task) noexcept {
    add(task);
    engine_.wake();
  }
  List<Task, Scheduler>& due() noexcept { return due_; }

  // A flush has started work that may be over at once, so another poll is worth its cost.
  void expect_completion() noexcept { expects_completion_ = true; }
  bool take_expectation() noexcept { return std::exchange(expects_completion_, false); }

 private:
  List<Task, Scheduler> due_;
  bool expects_completion_ = false;
  ProgressSource& engine_;
};

}  // namespace weft::rdm
