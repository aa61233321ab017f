#pragma once

#include <rdma/fi_eq.h>

#include <mutex>

#include "core/context.hpp"
#include "util/genlock.hpp"
#include "util/ring.hpp"

namespace weft {

struct Completion {
  fi_cq_tagged_entry entry;  // every smaller format is a prefix of this one
  size_t overflow;
  Status status;
  int device_error;
};

// The entries of a CQ, successes and errors in one order, behind a leaf lock. It grows on demand,
// because clients size their CQs far below what they leave outstanding.
class Completions {
 public:
  Completions(fi_cq_format format, size_t size, LockKind lock);

  // The operation is reported if it asked for a completion, and always if it failed.
  void report(const Context& context, int device_error = 0) noexcept {
    const bool fits = context.received <= context.capacity;
    if (context.status != Status::kOk || !fits) [[unlikely]] {
      return report_unusual(context, device_error);
    }
    if ((context.flags & FI_COMPLETION) != 0) write({entry_of(context)});
  }

  // For a send that ended in the call that posted it.
  void report_sent(void* user, uint64_t flags) noexcept {
    write({{.op_context = user, .flags = flags & kKindFlags}});
  }

  void write(const Completion& completion) noexcept {
    const std::lock_guard guard(lock_);
    if (entries_.full() && !grow()) [[unlikely]] {
      return;
    }
    entries_.push() = completion;
  }

  // These return a count or an error, as fi_cq_read and fi_cq_readerr do.
  ssize_t read(void* buffer, size_t count) noexcept;
  ssize_t read_error(fi_cq_err_entry& error, uint32_t api_version) noexcept;

 private:
  static constexpr uint64_t kKindFlags =
      FI_MSG | FI_TAGGED | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_WRITE;

  static fi_cq_tagged_entry entry_of(const Context& context) noexcept {
    const bool incoming = (context.flags & (FI_RECV | FI_REMOTE_WRITE)) != 0;
    return {.op_context = context.user,
            .flags = context.flags & (incoming ? kKindFlags | FI_REMOTE_CQ_DATA : kKindFlags),
            .len = context.received,
            .data = context.data,
            .tag = context.tag};
  }

  void report_unusual(const Context& context, int device_error) noexcept;
  bool grow() noexcept;
  template <class Entry>
  ssize_t take(void* buffer, size_t count) noexcept;

  Genlock lock_;
  fi_cq_format format_;
  bool overrun_ = false;
  Ring<Completion> entries_;
};

}  // namespace weft
