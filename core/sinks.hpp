#pragma once

#include "core/completions.hpp"
#include "core/tally.hpp"

namespace weft {

// Where the operations of one direction of an endpoint are reported. Any may be null.
struct Sinks {
  // Null for what is no operation of the application's: protocol steps, peeks and discards.
  Tally* counter_for(uint64_t flags) const noexcept {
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

  // For a send that ended in the call that posted it.
  [[gnu::always_inline]] void report_sent(void* user, uint64_t flags) const noexcept {
    if ((flags & FI_COMPLETION) != 0 && queue != nullptr) queue->report_sent(user, flags);
    if (messages != nullptr) messages->add(1);
  }

  // For a message that was received whole. The entry has all of its operation's flags.
  [[gnu::always_inline]] void report_received(fi_cq_tagged_entry entry) const noexcept {
    if ((entry.flags & FI_COMPLETION) != 0 && queue != nullptr) queue->report_received(entry);
    if (messages != nullptr) messages->add(1);
  }

  Completions* queue = nullptr;
  Tally* messages = nullptr;
  Tally* reads = nullptr;
  Tally* writes = nullptr;
  bool counting = false;  // any of the three is set

 private:
  void count(const Context& context) const noexcept {
    if (Tally* counter = counter_for(context.flags)) {
      context.succeeded() ? counter->add(1) : counter->add_errors(1);
    }
  }
};

}  // namespace weft
