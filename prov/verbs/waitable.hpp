#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <vector>

#include "prov/verbs/domain.hpp"
#include "util/backoff.hpp"
#include "util/bell.hpp"

namespace weft::verbs {

// What a CQ and a counter have in common: the engines that reading them drives, and a way to sleep
// until one of those has work or the bell rings.
class Waitable {
 public:
  Waitable(Domain& domain, fi_wait_obj kind);

  const Domain& domain() const noexcept { return *domain_; }
  // Null without a wait object.
  Bell* bell() noexcept { return bell_ ? &*bell_ : nullptr; }

  // Not under a Progress's lock. An engine stays until it has been removed as often as added.
  void add(rdm::Engine& engine);
  void remove(rdm::Engine& engine) noexcept;
  void add_domain_engine();

  void drive();
  void require_wait_object() const;

  // Returns whether `done` came true before the deadline, and before any signal handler ran.
  // Without a wait object it polls. It is left without noexcept for the sake of pthread_cancel.
  template <class Done>
  bool wait(const Deadline& deadline, Done done) {
    if (!bell_) return poll_until(deadline, [&] { return drive(), done(); });
    for (const Deadline spin(kSpin); !spin.passed();) {
      drive();
      if (done()) return true;
      if (deadline.passed()) return false;
    }
    for (;;) {
      const Bell::Listener listener(*bell_);
      arm();
      if (done()) return true;
      pollfd any{.fd = epoll_.get(), .events = POLLIN};
      if (deadline.passed() || poll(&any, 1, deadline.remaining_milliseconds()) < 0) return false;
    }
  }

  // The first half of fi_trywait. What is reported after it makes the descriptor readable.
  void listen();
  // FI_GETWAIT and FI_GETWAITOBJ.
  Status control(int command, void* argument) const;

 private:
  // Going to sleep and being woken take longer than this.
  static constexpr std::chrono::microseconds kSpin{30};

  void arm();
  void watch(std::span<const int> descriptors);
  void unwatch(std::span<const int> descriptors) noexcept;

  Genlock lock_;
  std::vector<rdm::Engine*> engines_;
  std::vector<rdm::Engine*> repeats_;
  std::atomic<bool> has_domain_engine_{false};
  Use<Domain> domain_;
  fi_wait_obj kind_;
  std::optional<Bell> bell_;
  Fd epoll_;
};

}  // namespace weft::verbs
