#pragma once

#include "softverbs/link.hpp"

namespace weft::softverbs {

// The producing end of a link's rings. The peer's counts are read only when the remembered ones
// are not enough, so a message normally moves no cache line but its own.
class Outbox {
 public:
  void attach(Link& link) noexcept {
    link_ = &link;
    lane_ = &link.own();
    peer_ = &link.peer();
  }
  Link* link() const noexcept { return link_; }

  bool peer_polls() const noexcept { return peer_->polled.load(std::memory_order_relaxed) != 0; }
  bool peer_is_down() const noexcept { return peer_->down.load(std::memory_order_relaxed) != 0; }
  bool peer_is_copying() const noexcept {
    return peer_->copying.load(std::memory_order_relaxed) != 0;
  }

  uint32_t position() const noexcept { return position_; }
  uint32_t consumed() const noexcept { return consumed_slots_; }
  bool has_consumed(uint32_t position) const noexcept {
    return static_cast<int32_t>(consumed_slots_ - position) >= 0;
  }

  void refresh() noexcept {
    consumed_slots_ = peer_->consumed_slots.load(std::memory_order_acquire);
    consumed_bytes_ = peer_->consumed_bytes.load(std::memory_order_acquire);
  }

  bool drained() noexcept {
    if (!has_consumed(position_)) refresh();
    return has_consumed(position_);
  }

  // The slot that publish() will hand over, or null if the ring is full.
  [[gnu::always_inline]] Slot* reserve() noexcept {
    if (position_ - consumed_slots_ >= Lane::kSlots) [[unlikely]] {
      refresh();
      if (position_ - consumed_slots_ >= Lane::kSlots) return nullptr;
    }
    return &lane_->slots[position_ % Lane::kSlots];
  }

  // Takes room in the data ring for the reserved slot, which must then be published.
  [[gnu::always_inline]] std::byte* take_chunk(uint32_t length) noexcept {
    const Chunk chunk(data_position_, length);
    if (chunk.end - consumed_bytes_ > Lane::kDataBytes) {
      refresh();
      if (chunk.end - consumed_bytes_ > Lane::kDataBytes) return nullptr;
    }
    data_position_ = chunk.end;
    return chunk.in(*lane_);
  }

  // A fence here would wait for the cache line. Cq::cool() makes up for its absence.
  [[gnu::always_inline]] void publish(Slot& slot) noexcept {
    slot.sequence.store(++position_, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!peer_polls()) [[unlikely]] {
      link_->ring_peer();
    }
  }

 private:
  Link* link_ = nullptr;
  Lane* lane_ = nullptr;
  Lane* peer_ = nullptr;
  uint32_t position_ = 0;
  uint32_t data_position_ = 0;
  uint32_t consumed_slots_ = 0;
  uint32_t consumed_bytes_ = 0;
};

}  // namespace weft::softverbs
