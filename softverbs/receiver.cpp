#include "softverbs/receiver.hpp"

#include "softverbs/async_events.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/qp.hpp"
#include "softverbs/window.hpp"

namespace weft::softverbs {
namespace {

constexpr uint32_t kBatch = 32;
constinit const Slot kNeverFilled{};

RemoteRange range_in(const Slot& slot) noexcept {
  RemoteRange range{};
  std::memcpy(&range, slot.payload.data(), sizeof range);
  return range;
}

// The codes count in half steps of doubling from 10 us, and zero is the longest.
std::chrono::microseconds rnr_delay(uint32_t code) noexcept {
  if (code == 0 || code > 31) code = 32;
  return std::chrono::microseconds((code % 2 == 0 || code == 1 ? 10 : 15) << (code / 2));
}

void apply_atomic(const Slot& slot, uint64_t& target, std::byte* result) noexcept {
  Operands operands{};
  std::memcpy(&operands, &slot.payload[sizeof(RemoteRange)], sizeof operands);
  uint64_t before = operands.compare_or_add;
  const std::atomic_ref word(target);
  if (slot.record == Record::kFetchAdd) {
    before = word.fetch_add(operands.compare_or_add);
  } else {
    word.compare_exchange_strong(before, operands.swap);
  }
  std::memcpy(result, &before, sizeof before);
}

}  // namespace

Receiver::Receiver(Qp& qp, Cq& cq, ReceiveQueue& queue, Pd& pd) noexcept
    : next_(&kNeverFilled),
      qp_(qp),
      cq_(cq),
      queue_(queue),
      node_(pd.device().node()),
      queue_pd_(pd.handle) {}

void Receiver::attach(Link& link) noexcept {
  link_ = &link;
  own_ = &link.own();
  peer_ = &link.peer();
  next_ = peer_->slots.data();
}

void Receiver::set_hot(bool hot) noexcept {
  hot_ = hot;
  was_hot_ = was_hot_ || hot;
  link_->own().polled = hot ? 1 : 0;
}

void Receiver::advance() noexcept {
  // What reached the ring before a failure had reached a NIC too, and is still delivered.
  const bool failed = qp_.failed();
  consume_batch(failed ? Lane::kSlots : kBatch);
  if (failed) [[unlikely]] {
    flush();
  }
}

void Receiver::flush() noexcept {
  stop();
  if (receiving_) fail_receive(IBV_WC_WR_FLUSH_ERR);
  while (qp_.srq == nullptr && queue_.take(current_)) fail_receive(IBV_WC_WR_FLUSH_ERR);
  if (!std::exchange(flushed_, true) && qp_.srq != nullptr) {
    raise_event(IBV_EVENT_QP_LAST_WQE_REACHED, static_cast<ibv_qp*>(&qp_));
    if (profile().dies_on_srq_flush) cq_.overrun();
  }
}

[[gnu::always_inline]] inline void Receiver::report_consumed() noexcept {
  own_->consumed_bytes.store(data_position_, std::memory_order_release);
  own_->consumed_slots.store(position_, std::memory_order_release);
  // Unfenced: if this misses a request made just now, the requester's own agent makes up for it.
  std::atomic<uint32_t>& wants_kick = peer_->wants_kick;
  if (wants_kick.load(std::memory_order_relaxed) != 0 && wants_kick.exchange(0) != 0) [[unlikely]] {
    link_->kick();
  }
}

void Receiver::consume_batch(uint32_t limit) noexcept {
  const uint32_t start = position_;
  Outcome outcome = Outcome::kConsumed;
  while (position_ - start < limit && has_mail()) {
    outcome = consume(*next_);
    if (outcome != Outcome::kConsumed) break;
    next_ = &peer_->slots[++position_ % Lane::kSlots];
  }
  if (position_ != start) report_consumed();
  // After the count above, so that the sender blames the right request.
  if (outcome == Outcome::kRefused || outcome == Outcome::kSenderGaveUp) [[unlikely]] {
    stop();
    if (outcome == Outcome::kRefused) qp_.fail();
  }
}

inline Receiver::Outcome Receiver::consume(const Slot& slot) noexcept {
  switch (slot.record) {
    case Record::kSend: return receive_send(slot);
    case Record::kWriteNotice: return receive_write_notice(slot);
    case Record::kStagedWrite: return serve(slot, IBV_ACCESS_REMOTE_WRITE);
    case Record::kStagedRead: return serve(slot, IBV_ACCESS_REMOTE_READ);
    case Record::kCompareSwap:
    case Record::kFetchAdd: return serve(slot, IBV_ACCESS_REMOTE_ATOMIC);
  }
  return refuse(IBV_WC_REM_INV_REQ_ERR);
}

inline Receiver::Outcome Receiver::receive_send(const Slot& slot) noexcept {
  if (!receiving_) {
    if (!queue_.take(current_)) return wait_for_receive();
    receiving_ = true;
    received_ = 0;
  }
  const uint32_t length = slot.length;
  if (length > Lane::kMaxChunk || received_ + length > total_length(current_.sges())) {
    fail_receive(IBV_WC_LOC_LEN_ERR);
    return refuse(IBV_WC_REM_INV_REQ_ERR);
  }
  if (length != 0 && !keys_allow(node_, queue_pd_, current_.sges(), IBV_ACCESS_LOCAL_WRITE)) {
    fail_receive(IBV_WC_LOC_PROT_ERR);
    return refuse(IBV_WC_REM_OP_ERR);
  }
  const std::byte* data = length <= Slot::kPayload ? slot.payload.data() : next_chunk(length);
  write_sges(&node_, current_.sges(), received_, data, length);
  received_ += length;
  if ((slot.flags & Slot::kInvalidate) != 0 && !Mw::invalidate(qp_, slot.immediate)) [[unlikely]] {
    fail_receive(IBV_WC_LOC_PROT_ERR);
    return refuse(IBV_WC_REM_INV_REQ_ERR);
  }
  if ((slot.flags & Slot::kMore) == 0) complete(slot, IBV_WC_RECV, received_);
  return Outcome::kConsumed;
}

Receiver::Outcome Receiver::receive_write_notice(const Slot& slot) noexcept {
  if (receiving_) return refuse(IBV_WC_REM_INV_REQ_ERR);
  if (!queue_.take(current_)) return wait_for_receive();
  complete(slot, IBV_WC_RECV_RDMA_WITH_IMM, range_in(slot).length);
  return Outcome::kConsumed;
}

// The record's range is all that remains of the operation, so a bad one touches no byte.
// The chunk of a read or an atomic is filled in here, and collected by the initiator.
Receiver::Outcome Receiver::serve(const Slot& slot, uint32_t access) noexcept {
  const RemoteRange range = range_in(slot);
  const uint32_t length = slot.length;
  const bool atomic = access == IBV_ACCESS_REMOTE_ATOMIC;
  if (length > Lane::kMaxChunk || length > range.length || (link_->own().access & access) == 0 ||
      (atomic && (length != sizeof(uint64_t) || range.address % sizeof(uint64_t) != 0))) {
    return refuse_unnoticed(IBV_WC_REM_INV_REQ_ERR);
  }
  const bool allowed = link_->use_own_key(qp_.info(), range, access, [&](std::byte* memory) {
    std::byte* chunk = next_chunk(length);
    if (atomic) return apply_atomic(slot, *reinterpret_cast<uint64_t*>(memory), chunk);
    access == IBV_ACCESS_REMOTE_WRITE ? copy_bytes(memory, chunk, length)
                                      : copy_bytes(chunk, memory, length);
  });
  return allowed ? Outcome::kConsumed : refuse_unnoticed(IBV_WC_REM_ACCESS_ERR);
}

// When retries run out, only the sender's queue pair fails. On iWARP there are none, and both do.
Receiver::Outcome Receiver::wait_for_receive() noexcept {
  if (profile().iwarp) return refuse_unnoticed(IBV_WC_REM_INV_REQ_ERR);
  const uint32_t retries = link_->peer().rnr_retries;
  if (retries >= kEndlessRnrRetries) return Outcome::kNoReceive;
  if (std::exchange(waiting_at_, position_ + 1) != position_ + 1) {
    rnr_deadline_ = Deadline(retries * rnr_delay(link_->own().rnr_timer));
  }
  if (!rnr_deadline_.passed()) return Outcome::kNoReceive;
  refuse(IBV_WC_RNR_RETRY_EXC_ERR);
  return Outcome::kSenderGaveUp;
}

[[gnu::always_inline]] inline std::byte* Receiver::next_chunk(uint32_t length) noexcept {
  const Chunk chunk(data_position_, length);
  data_position_ = chunk.end;
  return chunk.in(*peer_);
}

inline void Receiver::complete(const Slot& slot, ibv_wc_opcode opcode, uint64_t length) noexcept {
  ibv_wc completion{.wr_id = current_.wr_id,
                    .opcode = opcode,
                    .byte_len = static_cast<uint32_t>(length),
                    .qp_num = qp_.qp_num};
  if ((slot.flags & Slot::kImmediate) != 0) {
    completion.imm_data = slot.immediate;
    completion.wc_flags = IBV_WC_WITH_IMM;
  } else if ((slot.flags & Slot::kInvalidate) != 0) {
    completion.invalidated_rkey = slot.immediate;
    completion.wc_flags = IBV_WC_WITH_INV;
  }
  cq_.push(completion, (slot.flags & Slot::kSolicited) != 0);
  receiving_ = false;
}

void Receiver::fail_receive(ibv_wc_status status) noexcept {
  cq_.push({.wr_id = current_.wr_id, .status = status, .qp_num = qp_.qp_num}, true);
  receiving_ = false;
}

Receiver::Outcome Receiver::refuse(ibv_wc_status for_sender) noexcept {
  link_->own().refusal = for_sender;
  return Outcome::kRefused;
}

// With no completion to carry the error on this side, an event does.
Receiver::Outcome Receiver::refuse_unnoticed(ibv_wc_status for_sender) noexcept {
  raise_event(for_sender == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR,
              static_cast<ibv_qp*>(&qp_));
  return refuse(for_sender);
}

void Receiver::stop() noexcept {
  if (next_ == &kNeverFilled) return;
  next_ = &kNeverFilled;
  position_ = 0;
  link_->own().down = 1;
  link_->kick();
}

}  // namespace weft::softverbs
