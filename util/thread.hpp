#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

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

}  // namespace weft
