#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <optional>

#include "core/context.hpp"
#include "prov/verbs/chain.hpp"
#include "prov/verbs/read_order.hpp"
#include "prov/verbs/scratch.hpp"

namespace weft::verbs {

// What a failed work completion means to the application.
Status status_of(ibv_wc_status status) noexcept;

// The accounts of a queue pair's send queue. Requests are numbered, and most are unsignaled: a
// completion retires its own request and all before it.
class SendQueue {
 public:
  struct Fault {
    bool exists() const noexcept { return status != Status::kOk; }

    uint64_t request = 0;
    Status status = Status::kOk;
  };

  // Often enough that a full queue always holds a signaled request.
  static size_t signal_interval(size_t depth) noexcept {
    return std::bit_floor(std::clamp<size_t>(depth / 4, 1, 64));
  }

  // The lowest bit of a wr_id tells a send from a receive, even in a failed completion.
  static bool is_send(const ibv_wc& completion) noexcept { return (completion.wr_id & 1) != 0; }

  // The places in a queue that are kept for speak_first().
  static size_t kept_back(const Device& device) noexcept { return device.iwarp ? 1 : 0; }
  // On iWARP the accepting side can send nothing until the connecting side has, which therefore
  // calls this once established. The request is outside the accounts, so any thread may post it.
  static Status speak_first(ibv_qp* qp, Scratch* scratch) noexcept;

  // `scratch` is the connection's, on iWARP.
  void attach(const Device& device, ibv_qp* qp, size_t depth, Scratch* scratch = nullptr) noexcept {
    qp_ = qp;
    scratch_ = scratch;
    limit_ = depth - kept_back(device);
    signal_at_ = interval_ = static_cast<uint32_t>(signal_interval(limit_));
    completes_early_ = device.iwarp;
  }

  ibv_qp* qp() const noexcept { return qp_; }
  bool full() const noexcept { return room() <= 0; }
  int64_t room() const noexcept { return static_cast<int64_t>(limit_ - posted_); }
  // Soft-iWARP answers no read while a request of its own waits for earlier reads, so two peers can
  // block each other. On iWARP, therefore, no read is posted beyond those that may be in flight,
  // and nothing is fenced behind one.
  bool can_read() const noexcept { return reads_.unanswered() < kReadsInFlight || has_failed_; }
  bool can_fence() const noexcept { return reads_.unanswered() == 0 || has_failed_; }
  bool awaits_any() const noexcept { return !waiting_.empty(); }
  List<Context>& awaited() noexcept { return waiting_; }
  uint64_t posted() const noexcept { return posted_; }
  uint64_t retired() const noexcept { return retired_; }
  // This request and all before it have reached the peer's host.
  uint64_t confirmed() const noexcept { return confirmed_; }
  // The first request that has failed, if that was by its own fault.
  const Fault& fault() const noexcept { return fault_; }
  Fault& fault() noexcept { return fault_; }
  bool has_failed() const noexcept { return has_failed_; }
  bool was_last_signaled() const noexcept { return signaled_ == posted_; }
  // Whether a completion is to come, and whether one that will confirm something is.
  bool expects_completion() const noexcept { return signaled_ > retired_; }
  bool expects_confirmation() const noexcept {
    return completes_early_ ? receipt_ > retired_ : expects_completion();
  }
  bool needs_receipt_after(uint64_t requests) const noexcept {
    return completes_early_ && posted_ - std::max(receipt_, confirmed_) >= requests;
  }
  uint64_t outstanding() const noexcept { return posted_ - retired_; }

  // The queue must not be full. `flags` may include IBV_SEND_SIGNALED.
  [[gnu::always_inline]] Status post(ibv_send_wr& request, unsigned flags) noexcept {
    label(request, flags);
    ibv_send_wr* refused;
    if (const int error = ibv_post_send(qp_, &request, &refused); is_refusal(error)) [[unlikely]] {
      signal_at_ = posted_--;
      if (signaled_ > posted_) signaled_ = retired_;
      return post_failed(error);
    }
    note_if_read(request);
    return Status::kOk;
  }

  // Whether there is room for another request, and it need not be signaled.
  bool next_is_routine() const noexcept { return posted_ + 1 < signal_at_; }
  // Posts such a request, inline, under the next number. False, with nothing changed, if the device
  // refuses it.
  [[gnu::always_inline]] bool post_routine(ibv_send_wr& request, uint64_t number) noexcept {
    posted_ = number;
    request.wr_id = number << 1 | 1;
    request.send_flags = IBV_SEND_INLINE;
    ibv_send_wr* refused;
    if (!is_refusal(ibv_post_send(qp_, &request, &refused))) [[likely]] {
      return true;
    }
    --posted_;
    return false;
  }

  // Between these two, queue() collects requests and posts them together. A request that is then
  // refused keeps its number and never completes, so the connection has to end.
  void open_chain(Chain& chain) noexcept { chain_ = &chain; }
  Status close_chain() noexcept;
  Status queue(ibv_send_wr& request, unsigned flags) noexcept {
    return chain_ == nullptr ? post(request, flags) : add_to_chain(request, flags);
  }
  bool chaining() const noexcept { return chain_ != nullptr; }

  // The operation ends when the request just posted does.
  void await(Context& context) noexcept {
    context.order = posted_;
    waiting_.push_back(context);
  }

  // Calls `ended` for each operation that the completion ends, with its status set.
  template <class Fn>
  void retire(const ibv_wc& completion, Fn ended) {
    const uint64_t number = judge(completion);
    if (number <= retired_) return;
    limit_ += number - retired_;
    retired_ = number;
    while (!waiting_.empty() && waiting_.front().order <= number) {
      Context& context = *waiting_.pop_front();
      if (context.status == Status::kOk && reads_.is_in_doubt(context.order))
        context.status = Status::kCanceled;
      ended(context);
    }
  }

  // For after the queue pair is destroyed, which may take completions with it.
  template <class Fn>
  void abandon(Status status, Fn ended) {
    retired_ = limit_ = receipt_ = posted_;
    while (Context* context = waiting_.pop_front()) {
      if (context->status == Status::kOk) context->status = status;
      ended(*context);
    }
  }

  // It is full between these two, whatever retires.
  void withhold_room() noexcept { limit_ -= kWithheld; }
  void restore_room() noexcept { limit_ += kWithheld; }

  // A signaled request for no bytes.
  Status post_empty() noexcept;
  // A read of no bytes, which completes only once the peer's device has carried out all before it.
  Status post_receipt() noexcept;

  // Has the device say when everything posted so far has arrived, by a signaled request for no
  // bytes. Call it again after each poll, until all_arrived() or it fails.
  Status request_receipt() noexcept;
  bool all_arrived() const noexcept {
    return outstanding() == 0 && (!completes_early_ || receipt_ == posted_);
  }

  // For each tick while something waits for the peer. Keeps a request for no bytes outstanding,
  // which the device fails if the peer's host is silent. An iWARP device would take many minutes,
  // so there this gives up itself.
  Status keep_alive() noexcept;

 private:
  static constexpr uint64_t kWithheld = uint64_t{1} << 32;

  [[gnu::always_inline]] void label(ibv_send_wr& request, unsigned flags) noexcept {
    const uint64_t number = ++posted_;
    if (completes_early_) flags = fit_for_iwarp(request, flags);
    if (number == signal_at_ || (flags & IBV_SEND_SIGNALED) != 0) [[unlikely]] {
      flags |= IBV_SEND_SIGNALED;
      signaled_ = number;
      signal_at_ = std::min(number + interval_, limit_ + 1);
    }
    request.wr_id = number << 1 | 1;
    request.send_flags = flags;
  }
  // Soft-iWARP gives -1 for a request that it has queued on a connection that is ending.
  static bool is_refusal(int error) noexcept { return error != 0 && error != -1; }
  unsigned fit_for_iwarp(ibv_send_wr& request, unsigned flags) noexcept;
  void note_if_read(const ibv_send_wr& request) noexcept {
    if (completes_early_ && request.opcode == IBV_WR_RDMA_READ) reads_.on_read_posted(posted_);
  }
  // Returns the last request that the completion retires.
  uint64_t judge(const ibv_wc& completion) noexcept;
  Status add_to_chain(ibv_send_wr& request, unsigned flags) noexcept;
  Status post_chain(ibv_send_wr* last) noexcept;
  [[gnu::cold]] void blame(uint64_t number, ibv_wc_status status) noexcept;
  [[gnu::cold]] static Status post_failed(int error) noexcept;

  ibv_qp* qp_ = nullptr;
  uint64_t posted_ = 0;
  uint64_t limit_ = 0;
  uint64_t signal_at_ = 0;  // never beyond the first request that the queue has no room for
  uint64_t retired_ = 0;
  Chain* chain_ = nullptr;
  uint64_t confirmed_ = 0;
  uint64_t signaled_ = 0;
  Fault fault_;
  Scratch* scratch_ = nullptr;
  ReadOrder reads_;
  uint64_t receipt_ = 0;
  uint64_t keep_alive_ = 0;
  uint64_t retired_at_tick_ = 0;
  uint32_t interval_ = 0;
  uint8_t silent_ticks_ = 0;
  bool has_failed_ = false;
  bool completes_early_ = false;  // only a read's completion shows that anything has arrived
  List<Context> waiting_;
};

}  // namespace weft::verbs
