#pragma once

#include <atomic>
#include <vector>

#include "prov/verbs/device.hpp"

namespace weft::verbs::channel {

// The CQs of a rail whose connections have receive queues of their own. Each connection has room
// in one of them for all that it can post, so none can overrun. The connection thread adds CQs
// while the endpoint's thread polls; they all last as long as the chain.
class CqChain {
 public:
  class Cq {
   public:
    Cq(const Device& device, size_t size, ibv_comp_channel* channel)
        : handle_(device.create_cq(size, channel)), room_(size) {}

    ibv_cq* get() const noexcept { return handle_.get(); }
    Cq* next() const noexcept { return next_.load(std::memory_order_acquire); }

    // As ibv_poll_cq.
    int poll(int count, ibv_wc* completions) noexcept;
    // Call once the queue pair is destroyed. It may have left completions behind, so the room is
    // reused only after a poll has emptied the CQ.
    void vacate(size_t entries) noexcept { vacated_ += entries; }

   private:
    friend CqChain;

    Handle<ibv_cq> handle_;
    std::atomic<size_t> room_;
    std::atomic<size_t> vacated_{0};
    std::atomic<Cq*> next_{nullptr};
  };

  CqChain(const Device& device, ibv_comp_channel* channel);

  Cq& first() const noexcept { return *first_; }

  // For the connection thread.
  Cq& reserve(size_t entries);
  uint32_t next_serial() noexcept { return ++serial_; }

 private:
  Cq& add(size_t least);

  const Device& device_;
  ibv_comp_channel* channel_;
  size_t next_size_ = 4095;
  uint32_t serial_ = 0;
  std::vector<std::unique_ptr<Cq>> cqs_;
  Cq* first_;
};

}  // namespace weft::verbs::channel
