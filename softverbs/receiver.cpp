#include "softverbs/receiver.hpp"

#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

constexpr uint32_t kBatch = 32;
constinit const Slot kNeverFilled{};

RemoteRange range_in(const Slot& slot) noexcept {
  RemoteRange range{};
  std::memcpy(&range, slot.payload.data(), sizeof range);
  return range;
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
  next_ = link.peer().slots.data();
}

void Receiver::set_hot(bool hot) noexcept {
  hot_ = hot;
  link_->own().polled = hot ? 1 : 0;
}

void Receiver::advance() noexcept {
  // What reached the ring before a failure had reached a NIC too, and is still delivered.
  const bool failed = qp_.failed();
  consume_batch(failed ? Lane::kSlots : kBatch);
  if (!failed) [[likely]] {
    return;
  }
  stop();
  if (receiving_) fail_receive(IBV_WC_WR_FLUSH_ERR);
  while (qp_.srq == nullptr && queue_.take(current_)) fail_receive(IBV_WC_WR_FLUSH_ERR);
}

void Receiver::consume_batch(uint32_t limit) noexcept {
  const uint32_t start = position_;
  Outcome outcome = Outcome::kConsumed;
  while (position_ - start < limit && has_mail()) {
    outcome = consume(*next_);
    if (outcome != Outcome::kConsumed) break;
    next_ = &link_->peer().slots[++position_ % Lane::kSlots];
  }
  if (position_ != start) {
    link_->own().consumed_bytes.store(data_position_, std::memory_order_release);
    link_->own().consumed_slots.store(position_, std::memory_order_release);
    // Unfenced: if this misses a request made just now, the requester's own agent makes up for it.
    std::atomic<uint32_t>& wants_kick = link_->peer().wants_kick;
    if (wants_kick.load(std::memory_order_relaxed) != 0 && wants_kick.exchange(0) != 0) {
      link_->kick();
    }
  }
  // After the count above, so that the sender blames the right request.
  if (outcome == Outcome::kRefused) [[unlikely]] {
    stop();
    qp_.fail();
  }
}

inline Receiver::Outcome Receiver::consume(const Slot& slot) noexcept {
  switch (slot.record) {
    case Record::kSend: return receive_send(slot);
    case Record::kWriteNotice: return receive_write_notice(slot);
    case Record::kStagedWrite: return serve_staged(slot, true);
    case Record::kStagedRead: return serve_staged(slot, false);
  }
  return refuse(IBV_WC_REM_INV_REQ_ERR);
}

inline Receiver::Outcome Receiver::receive_send(const Slot& slot) noexcept {
  if (!receiving_) {
    if (!queue_.take(current_)) return Outcome::kNoReceive;
    receiving_ = true;
    received_ = 0;
  }
  const uint32_t length = slot.length;
  if (length > Lane::kMaxChunk || received_ + length > total_length(current_.sges())) {
    fail_receive(IBV_WC_LOC_LEN_ERR);
    return refuse(IBV_WC_REM_INV_REQ_ERR);
  }
  if (!keys_allow(node_, queue_pd_, current_.sges(), IBV_ACCESS_LOCAL_WRITE)) {
    fail_receive(IBV_WC_LOC_PROT_ERR);
    return refuse(IBV_WC_REM_OP_ERR);
  }
  const std::byte* data = length <= Slot::kPayload ? slot.payload.data() : next_chunk(length);
  write_sges(current_.sges(), received_, data, length);
  received_ += length;
  if ((slot.flags & Slot::kMore) == 0) complete(slot, IBV_WC_RECV, received_);
  return Outcome::kConsumed;
}

Receiver::Outcome Receiver::receive_write_notice(const Slot& slot) noexcept {
  if (receiving_) return refuse(IBV_WC_REM_INV_REQ_ERR);
  if (!queue_.take(current_)) return Outcome::kNoReceive;
  complete(slot, IBV_WC_RECV_RDMA_WITH_IMM, range_in(slot).length);
  return Outcome::kConsumed;
}

// The record's range is all that remains of the operation, so a bad one touches no byte.
// The chunk of a read is filled in here, and collected by the initiator.
Receiver::Outcome Receiver::serve_staged(const Slot& slot, bool write) noexcept {
  const RemoteRange range = range_in(slot);
  const uint32_t length = slot.length;
  if (length > Lane::kMaxChunk || length > range.length) return refuse(IBV_WC_REM_INV_REQ_ERR);
  auto* memory = reinterpret_cast<std::byte*>(range.address);
  const bool allowed = link_->use_own_key(qp_.pd->handle, range, write, [&] {
    std::byte* chunk = next_chunk(length);
    write ? copy_bytes(memory, chunk, length) : copy_bytes(chunk, memory, length);
  });
  return allowed ? Outcome::kConsumed : refuse(IBV_WC_REM_ACCESS_ERR);
}

std::byte* Receiver::next_chunk(uint32_t length) noexcept {
  const Chunk chunk(data_position_, length);
  data_position_ = chunk.end;
  return chunk.in(link_->peer());
}

inline void Receiver::complete(const Slot& slot, ibv_wc_opcode opcode, uint64_t length) noexcept {
  ibv_wc completion{.wr_id = current_.wr_id,
                    .opcode = opcode,
                    .byte_len = static_cast<uint32_t>(length),
                    .qp_num = qp_.qp_num};
  if ((slot.flags & Slot::kImmediate) != 0) {
    completion.imm_data = slot.immediate;
    completion.wc_flags = IBV_WC_WITH_IMM;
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

void Receiver::stop() noexcept {
  if (next_ == &kNeverFilled) return;
  next_ = &kNeverFilled;
  position_ = 0;
  link_->own().down = 1;
  link_->kick();
}

}  // namespace weft::softverbs
