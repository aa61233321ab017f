#pragma once

#include "prov/rdm/channel.hpp"
#include "prov/rdm/scheduler.hpp"
#include "util/ring.hpp"

namespace weft::rdm {

// An association's packets in both directions: its link, under credit flow control. This is all
// that the protocols see of their association.
//
// A packet costs its sender a credit. The receiver owes that back once it has handled the packet,
// and returns what it owes in the header of any packet, or in a kCredit once half are owed.
class Flow {
 public:
  Flow(Scheduler& scheduler, Scheduler::Task& task, const PeerName& peer) noexcept
      : scheduler_(scheduler), task_(task), peer_(peer) {}

  // The link has already carried `sent_early` packets.
  void attach(Link& link, size_t sent_early) noexcept;
  void detach() noexcept { link_ = nullptr; }
  bool has_link() const noexcept { return link_ != nullptr; }
  bool has_had_link() const noexcept { return window_ != 0; }
  Link& link() const noexcept { return *link_; }
  const LinkLimits& limits() const noexcept { return link_->limits(); }
  const PeerName& peer() const noexcept { return peer_; }

  // Has the association flushed after the current poll. In its own flush, this does nothing.
  void schedule() noexcept { scheduler_.add(task_); }
  Scheduler& scheduler() const noexcept { return scheduler_; }

  // The fast path sends a small message without an operation. Its association opens it while
  // nothing is queued, and a failure closes it.
  void open_fast_path(bool open) noexcept;
  [[gnu::always_inline]] bool can_inject(size_t size, bool is_inject) const noexcept {
    return size < (is_inject ? inject_bound_ : send_bound_) && has_credits();
  }
  [[gnu::always_inline]] bool inject(Header header, const iovec& payload) noexcept {
    header.credits = static_cast<uint16_t>(owed_);
    if (!link_->inject(header.first_word(), header.tag, header.data, payload.iov_base,
                       payload.iov_len)) [[unlikely]] {
      return false;
    }
    owed_ = 0;
    --credits_;
    return true;
  }

  // Whether there is a credit for a packet that starts an operation.
  bool has_credits() const noexcept { return credits_ > kReservedCredits; }
  // False if the packet has to wait, for a credit or for room, or if the flow has failed.
  bool send(Packet packet) noexcept;
  // Takes the answer of a call to the link, records a failure, and returns whether it was kOk.
  bool check(Status status) noexcept;
  // Has the next flush send a packet that has no payload and belongs to no operation.
  void queue_control(const Header& header);
  bool has_control() const noexcept { return !control_.empty(); }

  // A flush is these two, with the protocols' packets between them. The second returns whether the
  // flow has nothing of its own left to send.
  void begin_flush() noexcept;
  bool end_flush() noexcept;
  bool is_flushing() const noexcept { return flushing_; }

  // Whether a packet may return this many credits.
  bool is_owed(uint32_t credits) const noexcept { return credits_ + credits <= window_; }
  // Accounts for a packet that has arrived, and whose credits are owed.
  [[gnu::always_inline]] void count_arrival(Op op, uint32_t credits) noexcept {
    credits_ += credits;
    owed_ += op != Op::kCredit ? 1 : 0;
    if (must_return_credits()) [[unlikely]] {
      schedule();
    }
  }
  // Keeps the credit of the packet just counted, to slow the peer down, until restore_credits().
  void withhold_credit() noexcept;
  void restore_credits() noexcept;
  bool withholds_credits() const noexcept { return withheld_ != 0; }

  // A number that any use changes: an arrival raises what we owe, which only a send lowers.
  uint64_t activity() const noexcept { return link_->work_count() << 16 | owed_; }

  // The first cause stands. The next flush ends the association, as this may be amid a poll.
  void fail(Status cause) noexcept;
  // For a packet that could not be handled. Later ones are dropped, or they would overtake it.
  void fail_and_drop_packets(Status cause) noexcept;
  // For a packet that breaks the protocol. `what` completes "the peer sent".
  void reject(const char* what) noexcept;
  bool failed() const noexcept { return error_ != Status::kOk; }
  Status error() const noexcept { return error_; }
  bool drops_packets() const noexcept { return drops_packets_; }
  // The status of an operation that the failure has ended. It counts those.
  Status status_for(const Context& operation) noexcept;
  size_t failed_operations() const noexcept { return failed_operations_; }

 private:
  bool must_return_credits() const noexcept { return owed_ >= return_at_; }

  Link* link_ = nullptr;
  size_t inject_bound_ = 0;  // both are zero while the fast path is closed
  size_t send_bound_ = 0;
  uint32_t credits_ = 0;
  uint32_t window_ = 0;  // the credits that we have when none is in use
  uint32_t owed_ = 0;
  uint32_t return_at_ = 0;
  uint32_t withheld_ = 0;
  bool drops_packets_ = false;
  bool flushing_ = false;
  Status error_ = Status::kOk;
  size_t failed_operations_ = 0;
  Ring<Header> control_{1};
  Scheduler& scheduler_;
  Scheduler::Task& task_;
  const PeerName& peer_;
};

}  // namespace weft::rdm
