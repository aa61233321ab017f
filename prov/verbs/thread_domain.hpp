#pragma once

#include "prov/verbs/api.hpp"

namespace weft::verbs {

// Tells the driver that one thread at a time posts to a queue pair, so it takes no lock for that.
//
// Each queue pair has its own: those of one thread domain share a doorbell register, and the
// connection thread posts to a new queue pair while the application posts to the others. The CQ
// and the SRQ keep their locks, because destroying a queue pair on that thread changes both.
class ThreadDomain {
 public:
  // A device has only some hundreds of doorbell registers to give.
  static constexpr uint32_t kMostPerRail = 16;

  // It stays empty if the device has none, or `count` is at the limit.
  ThreadDomain(ibv_pd* pd, const Api& api, uint32_t& count) noexcept : pd_(pd), count_(count) {
    if (count == kMostPerRail) return;
    ibv_td_init_attr plain{};
    td_ = {ibv_alloc_td(pd->context, &plain), {ibv_dealloc_td}};
    if (!td_) return;
    ibv_parent_domain_init_attr attr{.pd = pd, .td = td_.get()};
    parent_ = {ibv_alloc_parent_domain(pd->context, &attr), {api.dealloc_pd}};
    parent_ ? static_cast<void>(++count) : td_.reset();
  }
  ThreadDomain(const ThreadDomain&) = delete;
  ThreadDomain& operator=(const ThreadDomain&) = delete;
  ~ThreadDomain() { count_ -= parent_ ? 1 : 0; }

  // What to create the queue pair in.
  ibv_pd* pd() const noexcept { return parent_ ? parent_.get() : pd_; }

 private:
  ibv_pd* pd_;
  uint32_t& count_;
  Handle<ibv_td> td_;
  Handle<ibv_pd> parent_;
};

}  // namespace weft::verbs
