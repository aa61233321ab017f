#pragma once

#include <rdma/fi_eq.h>

#include <deque>

#include "core/context.hpp"
#include "util/address.hpp"
#include "util/bell.hpp"
#include "util/genlock.hpp"
#include "util/ring.hpp"

namespace weft {

struct Completion {
  fi_cq_tagged_entry entry;     // every smaller format is a prefix of this one
  uint64_t source_or_overflow;  // the source address, or `olen` in an error entry
  Status status;
  int device_error;
};

// The parts of a completion that are not in the operation's context.
struct Detail {
  int device_error = 0;
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  void* buffer = nullptr;
  const Address* unknown_source = nullptr;  // for FI_SOURCE_ERR: the sender, who is not in the AV
};

// The entries of a CQ, successes and errors in one order. No other lock is taken under its lock. It
// grows on demand, because clients size their CQs far below what they leave outstanding.
class Completions {
 public:
  // `bell` is null if nobody can sleep on the queue.
  Completions(fi_cq_format format, size_t size, LockKind lock, Bell* bell);

  // The operation is reported if it asked for a completion, and always if it failed.
  [[gnu::always_inline]] void report(const Context& context, const Detail& detail) noexcept {
    if (!context.succeeded() || detail.unknown_source != nullptr) [[unlikely]] {
      return report_unusual(context, Detail(detail));
    }
    if ((context.flags & FI_COMPLETION) != 0) write({entry_of(context, detail), detail.source});
  }

  // Reports a send that completed within the call that posted it.
  [[gnu::always_inline]] void report_sent(void* user, uint64_t flags) noexcept {
    write({{.op_context = user, .flags = flags & kKindFlags}, FI_ADDR_NOTAVAIL});
  }

  // Appends the entries of messages that were received whole, under one turn of the lock.
  class Batch {
   public:
    [[gnu::always_inline]] explicit Batch(Completions& queue) noexcept
        : guard_(queue.lock_), queue_(queue), ring_(queue.entries_.cursor()) {}
    [[gnu::always_inline]] ~Batch() {
      queue_.entries_.commit(ring_);
      if (queue_.bell_ != nullptr && !queue_.entries_.empty()) queue_.bell_->ring();
    }
    Batch(const Batch&) = delete;

    bool has_room(size_t count) const noexcept { return count <= queue_.entries_.room(); }
    // The entry has all of its operation's flags.
    [[gnu::always_inline]] void add(fi_cq_tagged_entry entry) noexcept {
      if ((entry.flags & FI_COMPLETION) == 0) return;
      entry.flags &= kKindFlags | FI_REMOTE_CQ_DATA;
      ring_[0] = {entry, FI_ADDR_NOTAVAIL};
      ++ring_.start;
    }

   private:
    Genlock::Guard guard_;
    Completions& queue_;
    Ring<Completion>::View ring_;
  };

  [[gnu::always_inline]] void write(const Completion& completion) noexcept {
    const Genlock::Guard guard(lock_);
    push(completion);
  }
  bool empty() noexcept;

  // These return a count or an error, as fi_cq_read and fi_cq_readerr do.
  [[gnu::always_inline]] ssize_t read(void* buffer, size_t count, fi_addr_t* sources) noexcept {
    const Genlock::Guard guard(lock_);
    if (entries_.empty()) return overrun_ ? -FI_EOVERRUN : -FI_EAGAIN;
    if (format_ != FI_CQ_FORMAT_TAGGED || sources != nullptr)
      return take_any(buffer, count, sources);
    return take<fi_cq_tagged_entry>(buffer, count);
  }
  ssize_t read_error(fi_cq_err_entry& error, uint32_t api_version) noexcept;

 private:
  static constexpr uint64_t kKindFlags = FI_MSG | FI_TAGGED | FI_RMA | FI_SEND | FI_RECV | FI_READ |
                                         FI_WRITE | FI_ATOMIC | FI_REMOTE_READ | FI_REMOTE_WRITE |
                                         FI_MULTI_RECV | FI_COLLECTIVE;

  static fi_cq_tagged_entry entry_of(const Context& context, const Detail& detail) noexcept {
    const bool incoming = (context.flags & (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0;
    return {.op_context = context.user,
            .flags = context.flags & (incoming ? kKindFlags | FI_REMOTE_CQ_DATA : kKindFlags),
            .len = context.received,
            .buf = detail.buffer,
            .data = context.data,
            .tag = context.tag};
  }

  [[gnu::always_inline]] void push(const Completion& completion) noexcept {
    if (!entries_.full() || grow()) [[likely]] {
      entries_.push() = completion;
    }
    if (bell_ != nullptr) bell_->ring();
  }
  void report_unusual(const Context& context, const Detail& detail) noexcept;
  void write_unknown_source(Completion completion, const Address& unknown_source) noexcept;
  void give_error_data(fi_cq_err_entry& error, Bytes data) noexcept;
  bool grow() noexcept;
  ssize_t take_any(void* buffer, size_t count, fi_addr_t* sources) noexcept;
  template <class Entry>
  [[gnu::always_inline]] ssize_t take(void* buffer, size_t count) noexcept {
    const size_t most = std::min(count, entries_.size());
    const auto entries = entries_.view();
    size_t taken = 0;
    for (; taken < most && entries[taken].status == Status::kOk; ++taken)
      std::memcpy(static_cast<Entry*>(buffer) + taken, &entries[taken].entry, sizeof(Entry));
    entries_.pop(taken);
    return taken != 0 || entries[0].status == Status::kOk ? static_cast<ssize_t>(taken)
                                                          : -FI_EAVAIL;
  }

  Genlock lock_;
  fi_cq_format format_;
  bool overrun_ = false;
  Bell* bell_;
  Ring<Completion> entries_;
  std::deque<Address> unknown_sources_;  // one for each entry that has kHasUnknownSource
  Address lent_;                         // valid until the next error is read
};

}  // namespace weft
