#pragma once

#include <poll.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "util/fd.hpp"

namespace weft {

// Starts a named thread that never receives the application's signals.
template <class Fn>
std::thread start_service_thread(const char* name, Fn body) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() noexcept {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

// A service thread that takes turns until this is destroyed. Each turn is given it, to sleep on.
class ServiceLoop {
 public:
  template <class Fn>
  ServiceLoop(const char* name, Fn turn)
      : thread_(std::make_unique<std::thread>(start_service_thread(name, [this, turn] {
          while (!stopping_) turn(*this);
        }))) {}

  // In a forked child there is no thread to join, and the signal is the parent's.
  ~ServiceLoop() {
    if (owner_ != getpid()) {
      static_cast<void>(thread_.release());
      return;
    }
    stopping_ = true;
    wake();
    thread_->join();
  }

  void wake() noexcept { wake_.raise(); }
  // Until wake(), or `descriptor` is readable, or the time is up. A negative one is left out.
  void sleep(int descriptor, int milliseconds) noexcept {
    std::array sources{pollfd{wake_.fd(), POLLIN}, pollfd{descriptor, POLLIN}};
    if (poll(sources.data(), sources.size(), milliseconds) > 0 && sources[0].revents != 0)
      wake_.clear();
  }

 private:
  const pid_t owner_ = getpid();
  std::atomic<bool> stopping_{false};
  Signal wake_;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace weft
