#include "softverbs/agent.hpp"

#include <poll.h>

#include <array>

#include "util/deadline.hpp"
#include "util/thread.hpp"

namespace weft::softverbs {
namespace {

constexpr std::chrono::milliseconds kTickDelay{2};

}  // namespace

Agent::Agent(std::mutex& device_mutex, std::function<void()> tick)
    : device_mutex_(device_mutex), tick_(std::move(tick)) {
  thread_ = start_service_thread("soft0-agent", [this] { run(); });
}

Agent::~Agent() {
  stopping_ = true;
  wake_.raise();
  thread_.join();
}

void Agent::run() noexcept {
  std::array sources{pollfd{wake_.fd(), POLLIN}, pollfd{watchers_.fd(), POLLIN}};
  Deadline next_tick;
  while (!stopping_) {
    if (next_tick.never() && tick_requested_) next_tick = Deadline(kTickDelay);
    poll(sources.data(), sources.size(), next_tick.remaining_milliseconds());
    if (sources[0].revents != 0) wake_.clear();
    const std::lock_guard guard(device_mutex_);
    if (sources[1].revents != 0) watchers_.dispatch();
    if (next_tick.passed()) {
      next_tick = Deadline();
      tick_requested_ = false;
      tick_();
    }
  }
}

}  // namespace weft::softverbs
