#pragma once

#include <optional>

#include "softverbs/memory.hpp"
#include "softverbs/outbox.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/sges.hpp"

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
  Result stage(const ibv_send_wr& wr, uint64_t length) noexcept;
  Result change_window(const ibv_send_wr& wr) noexcept;
  bool may_speak() noexcept;
  bool may_move(size_t bytes, bool inward) noexcept {
    Cable* cable = outbox_.link()->cable();
    return cable == nullptr || cable->carries(bytes, inward);
  }
  Result notify_write(const ibv_send_wr& wr, uint64_t length) noexcept;

  Outbox outbox_;
  bool iwarp_;
  bool staging_ = false;  // the current request goes through the ring
  const ibv_qp* qp_;
  NodeSegment* node_;
  uint64_t done_ = 0;                // bytes of the current request
  std::span<std::byte> read_chunk_;  // where the target is answering a staged read
};

}  // namespace weft::softverbs
