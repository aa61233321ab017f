#pragma once

#include <optional>

#include "softverbs/memory.hpp"
#include "softverbs/outbox.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/sges.hpp"
#include "softverbs/shared_read.hpp"

namespace weft::softverbs {

inline bool is_atomic(ibv_wr_opcode opcode) noexcept {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

// Whether the request's buffers are filled, not sent.
inline bool fetches(ibv_wr_opcode opcode) noexcept {
  return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

// Carries out work requests on a link, one at a time.
class Transmitter {
 public:
  // Nothing if the request must be offered again once the peer has consumed more. An error is
  // returned only after everything before the request has been consumed.
  using Result = std::optional<ibv_wc_status>;

  explicit Transmitter(const ibv_qp& qp) noexcept
      : iwarp_(profile().iwarp), qp_(&qp), node_(&static_cast<Pd*>(qp.pd)->device().node()) {}

  bool iwarp() const noexcept { return iwarp_; }
  Outbox& outbox() noexcept { return outbox_; }

  Result execute(const ibv_send_wr& wr, uint64_t length) noexcept;
  // Returns once the peer has stopped writing to the buffer of an unfinished request.
  void abandon() noexcept {
    if (shared_.under_way()) shared_.abandon(*outbox_.link());
  }

  // An unsolicited send of one chunk or less. Returns false if the rings are full.
  [[gnu::always_inline]] bool send_fast(const ibv_sge& head, const ibv_sge* tail,
                                        uint32_t length) noexcept {
    Slot* slot = outbox_.reserve();
    if (slot == nullptr) return false;
    std::byte* to = length <= Slot::kPayload ? slot->payload.data() : outbox_.take_chunk(length);
    if (to == nullptr) return false;
    head.length <= kCacheLine ? copy_words(to, memory_of(head), head.length)
                              : copy_bytes(to, memory_of(head), head.length);
    if (tail != nullptr) copy_bytes(to + head.length, memory_of(*tail), tail->length);
    publish(*slot, Record::kSend, 0, length);
    return true;
  }

 private:
  static uint8_t flags_of(const ibv_send_wr& wr) noexcept {
    return (wr.send_flags & IBV_SEND_SOLICITED) != 0 ? Slot::kSolicited : 0;
  }

  [[gnu::always_inline]] void publish(Slot& slot, Record record, unsigned flags,
                                      size_t length) noexcept {
    slot.record = record;
    slot.flags = static_cast<uint8_t>(flags);
    slot.length = static_cast<uint16_t>(length);
    outbox_.publish(slot);
  }

  Result dispatch(const ibv_send_wr& wr, uint64_t length) noexcept;
  Result fail_in_order(ibv_wc_status status) noexcept;
  Result send(const ibv_send_wr& wr, uint64_t length) noexcept;
  Result rdma(const ibv_send_wr& wr, uint64_t length, bool write) noexcept;
  Result copy_directly(const ibv_send_wr& wr, uint64_t length, bool write) noexcept;
  Result conclude_copy(const ibv_send_wr& wr, uint64_t length,
                       std::optional<Link::Copy> copy) noexcept;
  Result stage(const ibv_send_wr& wr, uint64_t length) noexcept;
  Result change_window(const ibv_send_wr& wr) noexcept;
  bool may_speak() noexcept;
  Result notify_write(const ibv_send_wr& wr, uint64_t length) noexcept;

  Outbox outbox_;
  SharedRead shared_;
  bool iwarp_;
  bool staging_ = false;  // the current request goes through the ring
  const ibv_qp* qp_;
  NodeSegment* node_;
  uint64_t done_ = 0;                // bytes of the current request
  std::span<std::byte> read_chunk_;  // where the target is answering a staged read
};

}  // namespace weft::softverbs
