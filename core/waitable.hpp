#pragma once

#include <poll.h>
#include <rdma/fi_eq.h>

#include <optional>
#include <vector>

#include "core/progress_source.hpp"
#include "util/backoff.hpp"
#include "util/bell.hpp"
#include "util/genlock.hpp"
#include "util/status.hpp"
#include "util/wait_queue.hpp"

namespace weft {

// What a CQ and a counter have in common: the sources that reading them polls, and a way to sleep
// until one of those has work or the bell rings.
class Waitable {
 public:
  Waitable(LockKind lock, fi_wait_obj kind);

  // Returns null if there is no wait object.
  Bell* bell() noexcept { return bell_ ? &*bell_ : nullptr; }

  // The caller must not hold a Progress's lock. A source stays until it has been removed as often
  // as added.
  void add(ProgressSource& source);
  void remove(ProgressSource& source) noexcept;

  // If another thread is already polling the sources, waiting for it would gain nothing.
  [[gnu::always_inline]] void progress() {
    if (const std::unique_lock guard(lock_, std::try_to_lock); guard) {
      for (const Added& added : sources_) added.source->progress();
    }
  }
  void require_wait_object() const;

  // Returns whether `done` came true before the deadline, and before any signal handler ran.
  // Without a wait object it polls. It is left without noexcept for the sake of pthread_cancel.
  //
  // Of several threads that wait, only the leader sleeps on the sources, and the next one follows
  // it when it returns. `due` tells the leader that this thread's wait is over although its own is
  // not, and must change nothing.
  template <class Done, class Due>
  bool wait(const Deadline& deadline, Done done, Due due) {
    if (!bell_) return poll_until(deadline, [&] { return progress(), done(); });
    for (const Deadline spin(kSpin); !spin.passed();) {
      progress();
      if (done()) return true;
      if (deadline.passed()) return false;
    }
    WaitQueue::Waiter waiter(waiters_, due);
    while (!waiter.leads()) {
      if (done()) return true;
      if (!waiter.sleep(deadline)) return false;
    }
    for (;;) {
      const Bell::Listener listener(*bell_);
      arm();
      if (done()) return true;
      waiters_.wake_due();
      pollfd any{.fd = epoll_.get(), .events = POLLIN};
      if (deadline.passed() || poll(&any, 1, deadline.remaining_milliseconds()) < 0) return false;
    }
  }

  // The first half of fi_trywait. What is reported after it makes the descriptor readable.
  void listen();
  // Handles FI_GETWAIT and FI_GETWAITOBJ.
  Status control(int command, void* argument) const;

 private:
  // Going to sleep and being woken take longer than this.
  static constexpr std::chrono::microseconds kSpin{30};

  struct Added {
    ProgressSource* source;
    size_t times;
  };

  void arm();
  void watch(std::span<const int> descriptors);
  void unwatch(std::span<const int> descriptors) noexcept;

  Genlock lock_;
  std::vector<Added> sources_;
  fi_wait_obj kind_;
  std::optional<Bell> bell_;
  Fd epoll_;
  WaitQueue waiters_;
};

}  // namespace weft
