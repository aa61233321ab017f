#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <mutex>

#include "softverbs/async_events.hpp"
#include "softverbs/limits.hpp"
#include "softverbs/memory.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/quirks.hpp"
#include "softverbs/sges.hpp"
#include "util/ring.hpp"
#include "util/spinlock.hpp"

namespace weft::softverbs {

struct Receive {
  Sges sges() const noexcept { return {elements.data(), count}; }

  uint64_t wr_id;
  uint32_t count;
  std::array<ibv_sge, kMaxSges> elements;
};

// Posted receives, of one queue pair or shared.
class ReceiveQueue {
 public:
  struct Entry {
    uint64_t wr_id;
    ibv_sge first;
    uint32_t count;
  };

  ReceiveQueue(uint32_t depth, uint32_t max_sges)
      : depth_(checked(depth, max_sges)),
        max_sges_(max_sges),
        entries_(depth),
        further_sges_(size_t{depth} * (std::max(max_sges, 1U) - 1)) {}

  int post(ibv_recv_wr* wr, ibv_recv_wr** bad) noexcept {
    const std::lock_guard guard(lock_);
    for (size_t room = depth_ - entries_.size(); wr != nullptr; wr = wr->next, --room) {
      const auto count = static_cast<uint32_t>(wr->num_sge);
      if (count > max_sges_ || room == 0) [[unlikely]] {
        *bad = wr;
        return count > max_sges_ ? EINVAL : ENOMEM;
      }
      Entry& entry = entries_.push();
      entry.wr_id = wr->wr_id;
      entry.count = count;
      if (count != 0) entry.first = *wr->sg_list;
      for (uint32_t i = 1; i < count; ++i) further_sges_.push() = wr->sg_list[i];
    }
    return 0;
  }

  bool take(Receive& receive) noexcept {
    const std::lock_guard guard(lock_);
    if (entries_.empty()) return false;
    const Entry& entry = entries_.front();
    receive.wr_id = entry.wr_id;
    receive.count = entry.count;
    receive.elements[0] = entry.first;
    entries_.pop();
    for (uint32_t i = 1; i < receive.count; ++i, further_sges_.pop()) {
      receive.elements[i] = further_sges_.front();
    }
    if (entries_.size() < limit_) [[unlikely]] {
      limit_ = 0;
      raise_event(IBV_EVENT_SRQ_LIMIT_REACHED, armed_by_);
    }
    return true;
  }

  void clear() noexcept {
    for (Receive discarded{}; take(discarded);) {
    }
  }

  // Has one event raised when fewer than `limit` receives are left. False if that is out of range.
  bool arm(ibv_srq& owner, uint32_t limit) noexcept {
    const std::lock_guard guard(lock_);
    if (limit > depth_) return false;
    limit_ = limit;
    armed_by_ = &owner;
    return true;
  }

  ibv_srq_attr attributes() noexcept {
    const std::lock_guard guard(lock_);
    return {depth_, max_sges_, limit_};
  }

 private:
  static uint32_t checked(uint32_t depth, uint32_t max_sges) {
    if (depth > profile().max_work_requests || max_sges > profile().max_sges) {
      throw_errno(EINVAL, "receive queue size");
    }
    return depth;
  }

  Spinlock lock_;
  uint32_t depth_;
  uint32_t max_sges_;
  uint32_t limit_ = 0;
  ibv_srq* armed_by_ = nullptr;
  Ring<Entry> entries_;
  Ring<ibv_sge> further_sges_;
};

class alignas(kCacheLine) Srq : public ibv_srq, public Users {
 public:
  Srq(Pd& domain, const ibv_srq_init_attr& init)
      : ibv_srq{.context = domain.context, .srq_context = init.srq_context, .pd = &domain},
        pd_use_(&domain),
        locked_(nullptr, queue_bytes(init.attr)),
        queue_(checked(init.attr.max_wr), init.attr.max_sge) {
    count_call(Call::kCreateSrq);
  }

  ReceiveQueue& queue() noexcept { return queue_; }

 private:
  static uint32_t checked(uint32_t depth) {
    if (!profile().shared_receives) throw_errno(EOPNOTSUPP, "shared receive queues");
    if (depth == 0) throw_errno(EINVAL, "an empty shared receive queue");
    return depth;
  }

  Use<Pd> pd_use_;
  LockedMemory locked_;
  ReceiveQueue queue_;
};

}  // namespace weft::softverbs
