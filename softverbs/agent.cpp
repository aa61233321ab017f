#include "softverbs/agent.hpp"

#include <sys/epoll.h>

#include <array>

#include "softverbs/biased_lock.hpp"
#include "util/deadline.hpp"
#include "util/thread.hpp"

namespace weft::softverbs {
namespace {

constexpr std::chrono::milliseconds kTickDelay{2};

}  // namespace

Agent::Agent(std::mutex& device_mutex, std::function<void()> tick)
    : device_mutex_(device_mutex),
      tick_(std::move(tick)),
      epoll_(Fd::close_on_fork([] { return epoll_create1(EPOLL_CLOEXEC); }, "epoll_create1")) {
  add(wake_.fd());
  thread_ = start_service_thread("soft0-agent", [this] { run(); });
}

Agent::~Agent() {
  stopping_ = true;
  wake_.raise();
  thread_.join();
}

void Agent::add(int fd) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) throw_errno(errno, "epoll_ctl");
}

void Agent::watch(int fd, Watcher& watcher) {
  add(fd);
  watchers_[fd] = &watcher;
}

void Agent::unwatch(int fd) noexcept {
  if (watchers_.erase(fd) != 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void Agent::run() noexcept {
  std::array<epoll_event, 32> events{};
  Deadline next_tick;
  while (!stopping_) {
    if (next_tick.never() && tick_requested_) next_tick = Deadline(kTickDelay);
    const int count =
        epoll_wait(epoll_.get(), events.data(), events.size(), next_tick.remaining_milliseconds());
    if (next_tick.passed()) BiasedLock::allow_bias();
    const std::lock_guard guard(device_mutex_);
    for (int i = 0; i < count; ++i) dispatch(events[i].data.fd);
    if (next_tick.passed()) {
      next_tick = Deadline();
      tick_requested_ = false;
      tick_();
    }
  }
}

// By descriptor, since a watcher may have gone between epoll_wait and taking the mutex.
void Agent::dispatch(int fd) noexcept {
  if (fd == wake_.fd()) return wake_.clear();
  const auto found = watchers_.find(fd);
  if (found == watchers_.end()) return;
  try {
    found->second->on_readable();
  } catch (const std::exception&) {
    // Out of memory for an event. The socket stays watched, and the next message is served.
  }
}

}  // namespace weft::softverbs
