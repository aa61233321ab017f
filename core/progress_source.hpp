#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "util/fd.hpp"

namespace weft {

// Something that has to be polled for its operations to advance, as queues, counters and the
// progress thread see it. It has descriptors to sleep on until there is work.
//
// Only arm() empties the descriptors, and it always asks for new events. So from the first call on,
// work makes one of them readable, however many threads sleep and whoever else polls.
class ProgressSource {
 public:
  // The application's polling since the last call of take_activity().
  enum class Activity : uint8_t { kNone, kOver, kUnderWay };

  // One poll on behalf of the application. It takes the source's own lock.
  virtual void progress() = 0;
  // Does all the work that there is, or else leaves a descriptor readable.
  void arm();

  std::span<const int> descriptors() const noexcept { return descriptors_; }
  // Makes a descriptor readable. Any thread may call it.
  void wake() noexcept { signal_.raise(); }

  Activity take_activity() noexcept {
    Activity seen = Activity::kOver;
    activity_.compare_exchange_strong(seen, Activity::kNone, std::memory_order_relaxed);
    return seen;
  }

 protected:
  static constexpr int kMostPollsWhenArming = 64;

  // Spans a call of progress(), which can take milliseconds if it copies large messages.
  class Polling {
   public:
    explicit Polling(ProgressSource& source) noexcept : source_(source) {
      source_.activity_.store(Activity::kUnderWay, std::memory_order_relaxed);
    }
    ~Polling() { source_.activity_.store(Activity::kOver, std::memory_order_relaxed); }
    Polling(const Polling&) = delete;
    Polling& operator=(const Polling&) = delete;

   private:
    ProgressSource& source_;
  };

  ProgressSource() = default;
  ~ProgressSource() = default;

  // Call before anything has read descriptors().
  void add_descriptor(int descriptor) { descriptors_.push_back(descriptor); }
  // Empties the added descriptors, asks for new events on them, and then polls. Returns whether
  // there was any work.
  virtual bool rearm_and_poll() = 0;

 private:
  std::atomic<Activity> activity_{Activity::kNone};
  Signal signal_;
  std::vector<int> descriptors_{signal_.fd()};
};

}  // namespace weft
