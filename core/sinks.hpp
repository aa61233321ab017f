#pragma once

#include "core/completions.hpp"
#include "core/counter_values.hpp"

namespace weft {

// The CQ and the counters to which one direction of an endpoint reports. Any may be null.
struct Sinks {
  // Returns null for protocol steps, peeks and discards, which no counter counts.
  CounterValues* counter_for(uint64_t flags) const noexcept {
    if ((flags & (FI_PEEK | FI_DISCARD)) != 0) return nullptr;
    if ((flags & (FI_MSG | FI_TAGGED)) != 0) return messages;
    if ((flags & (FI_READ | FI_REMOTE_READ)) != 0) return reads;
    return (flags & (FI_WRITE | FI_REMOTE_WRITE)) != 0 ? writes : nullptr;
  }

  // Whether the application will learn of the operation's success.
  bool observes(uint64_t flags) const noexcept {
    return (flags & FI_COMPLETION) != 0 || (counting && counter_for(flags) != nullptr);
  }

  [[gnu::always_inline]] void report(const Context& context,
                                     const Detail& detail = {}) const noexcept {
    if (queue != nullptr) queue->report(context, detail);
    if (counting) count(context);
  }

  // Reports a send that completed within the call that posted it.
  [[gnu::always_inline]] void report_sent(void* user, uint64_t flags) const noexcept {
    if ((flags & FI_COMPLETION) != 0 && queue != nullptr) queue->report_sent(user, flags);
    if (messages != nullptr) [[unlikely]] {
      messages->add(1);
    }
  }

  Completions* queue = nullptr;
  CounterValues* messages = nullptr;
  CounterValues* reads = nullptr;
  CounterValues* writes = nullptr;
  bool counting = false;  // true if any of the three counters is bound

 private:
  void count(const Context& context) const noexcept {
    if (CounterValues* counter = counter_for(context.flags)) {
      context.succeeded() ? counter->add(1) : counter->add_errors(1);
    }
  }
};

}  // namespace weft
