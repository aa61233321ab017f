#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "prov/verbs/protection.hpp"

namespace weft::verbs {

// What it takes to sleep until an engine has work: a completion channel on each rail, and a signal
// for everything else.
//
// Only arm() empties the descriptors, and it always asks for new events. So from the first call on,
// work makes one of them readable, however many threads sleep and whoever else polls.
class Driven {
 public:
  std::span<const int> descriptors() const noexcept { return descriptors_; }
  ibv_comp_channel* channel(size_t rail) const noexcept { return channels_[rail].get(); }
  void wake() noexcept { signal_.raise(); }

  // Does all the work that there is, or else leaves a descriptor readable.
  void arm();

  // The application's polling since the last call.
  enum class Activity : uint8_t { kNone, kOver, kUnderWay };
  Activity take_activity() noexcept {
    Activity seen = Activity::kOver;
    activity_.compare_exchange_strong(seen, Activity::kNone, std::memory_order_relaxed);
    return seen;
  }

 protected:
  static constexpr int kMostPollsWhenArming = 64;

  explicit Driven(std::span<const Protection> rails);
  ~Driven() = default;

  // Spans a poll by the application. One that copies large messages can take milliseconds.
  class Visit {
   public:
    explicit Visit(Driven& engine) noexcept : engine_(engine) {
      engine_.activity_.store(Activity::kUnderWay, std::memory_order_relaxed);
    }
    ~Visit() { engine_.activity_.store(Activity::kOver, std::memory_order_relaxed); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    Driven& engine_;
  };

  // Requests an event from each CQ, and then polls. Returns whether there was anything.
  virtual bool request_events() = 0;

 private:
  void clear();

  std::atomic<Activity> activity_{Activity::kNone};
  std::span<const Protection> rails_;
  Signal signal_;
  std::vector<Handle<ibv_comp_channel>> channels_;
  std::vector<int> descriptors_;
};

}  // namespace weft::verbs
