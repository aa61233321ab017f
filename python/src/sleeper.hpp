#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <span>

#include "errors.hpp"

namespace weft::python {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();
// A signal interrupts a sleep only if it goes to the sleeping thread, and after the sleep began.
inline constexpr std::chrono::milliseconds kSignalCheck{100};

// Returns false if the time ran out or a signal came.
inline bool poll_until(std::span<pollfd> descriptors, Deadline deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return left > 0 && poll(descriptors.data(), descriptors.size(), static_cast<int>(left)) > 0;
}

// What one thread or event loop sleeps on. It has its own copy of the CQ's wait descriptor, since
// the CQ can be closed meanwhile. The bell is for what that descriptor does not show: the closing,
// and a completion that another thread has taken.
class Sleeper {
 public:
  explicit Sleeper(int cq_descriptor)
      : cq_(fcntl(cq_descriptor, F_DUPFD_CLOEXEC, 0), "copying the wait descriptor"),
        bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

  std::array<int, 2> descriptors() const noexcept { return {cq_.number, bell_.number}; }
  void ring() const noexcept { eventfd_write(bell_.number, 1); }
  void silence() const noexcept {
    eventfd_t rings = 0;
    eventfd_read(bell_.number, &rings);
  }

  bool sleep_until(Deadline deadline) const {
    pollfd both[] = {{cq_.number, POLLIN, 0}, {bell_.number, POLLIN, 0}};
    return poll_until(both, deadline);
  }

 private:
  struct Descriptor {
    Descriptor(int opened, const char* call) : number(opened) {
      if (opened < 0) check(-errno, call);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(number); }

    int number;
  };

  Descriptor cq_;
  Descriptor bell_;
};

}  // namespace weft::python
