#include "softverbs/transmitter.hpp"

#include "softverbs/limits.hpp"
#include "softverbs/window.hpp"

namespace weft::softverbs {
namespace {

uint32_t next_chunk_length(uint64_t remaining) noexcept {
  return static_cast<uint32_t>(std::min<uint64_t>(remaining, Lane::kMaxChunk));
}

void put_range(Slot& slot, const ibv_send_wr& wr, uint64_t offset, uint64_t length) noexcept {
  RemoteRange range{wr.wr.rdma.remote_addr + offset, length - offset, wr.wr.rdma.rkey};
  if (is_atomic(wr.opcode)) {
    range.key = wr.wr.atomic.rkey;
    const Operands operands{wr.wr.atomic.compare_add, wr.wr.atomic.swap};
    std::memcpy(&slot.payload[sizeof range], &operands, sizeof operands);
  }
  std::memcpy(slot.payload.data(), &range, sizeof range);
}

Record staged_record(ibv_wr_opcode opcode) noexcept {
  switch (opcode) {
    case IBV_WR_RDMA_READ: return Record::kStagedRead;
    case IBV_WR_ATOMIC_CMP_AND_SWP: return Record::kCompareSwap;
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return Record::kFetchAdd;
    default: return Record::kStagedWrite;
  }
}

}  // namespace

Transmitter::Result Transmitter::execute(const ibv_send_wr& wr, uint64_t length) noexcept {
  const Result result = dispatch(wr, length);
  if (result) {
    done_ = 0;
    staging_ = false;
  }
  return result;
}

Transmitter::Result Transmitter::dispatch(const ibv_send_wr& wr, uint64_t length) noexcept {
  if (wr.opcode == IBV_WR_BIND_MW || wr.opcode == IBV_WR_LOCAL_INV) return change_window(wr);
  if (length > profile().max_message || (is_atomic(wr.opcode) && length != sizeof(uint64_t))) {
    return fail_in_order(IBV_WC_LOC_LEN_ERR);
  }
  const uint32_t sink_access = IBV_ACCESS_LOCAL_WRITE | (iwarp_ ? IBV_ACCESS_REMOTE_WRITE : 0);
  if ((wr.send_flags & IBV_SEND_INLINE) == 0 &&
      !keys_allow(*node_, qp_->pd->handle, sges_of(wr), fetches(wr.opcode) ? sink_access : 0)) {
    return fail_in_order(IBV_WC_LOC_PROT_ERR);
  }
  if (iwarp_ && !may_speak()) return std::nullopt;
  if (wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM ||
      wr.opcode == IBV_WR_SEND_WITH_INV) {
    return send(wr, length);
  }
  if (is_atomic(wr.opcode)) return stage(wr, length);
  const Result result = rdma(wr, length, wr.opcode != IBV_WR_RDMA_READ);
  const bool notice = result == IBV_WC_SUCCESS && wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  return notice ? notify_write(wr, length) : result;
}

bool Transmitter::may_speak() noexcept {
  Link& link = *outbox_.link();
  if (!link.connecting() && link.peer().spoke == 0) return false;
  if (link.own().spoke == 0) link.own().spoke = 1;
  return true;
}

Transmitter::Result Transmitter::change_window(const ibv_send_wr& wr) noexcept {
  const bool done =
      wr.opcode == IBV_WR_BIND_MW ? Mw::bind(*qp_, wr) : Mw::invalidate(*qp_, wr.invalidate_rkey);
  return done ? IBV_WC_SUCCESS : fail_in_order(IBV_WC_MW_BIND_ERR);
}

Transmitter::Result Transmitter::fail_in_order(ibv_wc_status status) noexcept {
  return outbox_.drained() ? Result(status) : std::nullopt;
}

Transmitter::Result Transmitter::send(const ibv_send_wr& wr, uint64_t length) noexcept {
  const unsigned last = flags_of(wr) | (wr.opcode == IBV_WR_SEND_WITH_IMM ? Slot::kImmediate : 0) |
                        (wr.opcode == IBV_WR_SEND_WITH_INV ? Slot::kInvalidate : 0);
  do {
    Slot* slot = outbox_.reserve();
    if (slot == nullptr) return std::nullopt;
    const uint32_t size = next_chunk_length(length - done_);
    if (!may_move(size, false)) return std::nullopt;
    std::byte* to = size <= Slot::kPayload ? slot->payload.data() : outbox_.take_chunk(size);
    if (to == nullptr) return std::nullopt;
    read_sges(keys_for(wr, *node_), sges_of(wr), done_, to, size);
    done_ += size;
    slot->immediate = wr.imm_data;
    publish(*slot, Record::kSend, done_ < length ? unsigned{Slot::kMore} : last, size);
  } while (done_ < length);
  return IBV_WC_SUCCESS;
}

// A direct copy waits for the ring to drain, or it would overtake the sends before it.
Transmitter::Result Transmitter::rdma(const ibv_send_wr& wr, uint64_t length, bool write) noexcept {
  Link& link = *outbox_.link();
  if (staging_ || (length != 0 && !link.can_copy())) return stage(wr, length);
  if (iwarp_ && write && length == 0) return IBV_WC_SUCCESS;  // which proves no delivery
  if (!outbox_.drained()) return std::nullopt;
  if (link.peer().down != 0) return IBV_WC_RETRY_EXC_ERR;
  if (link.peer().ready == 0) return std::nullopt;
  return done_ == length ? IBV_WC_SUCCESS : copy_directly(wr, length, write);
}

// A cable carries it in slices, so that it can be cut amid a request.
Transmitter::Result Transmitter::copy_directly(const ibv_send_wr& wr, uint64_t length,
                                               bool write) noexcept {
  constexpr uint64_t kSlice = 128 << 10;
  Link& link = *outbox_.link();
  while (done_ < length) {
    const uint64_t size = std::min(length - done_, link.cable() != nullptr ? kSlice : length);
    if (!may_move(size, !write)) return std::nullopt;
    std::array<iovec, kMaxSges> local{};
    size_t count = 0;
    uint64_t skip = done_;
    uint64_t lacking = size;
    for (const ibv_sge& sge : sges_of(wr)) {
      const uint64_t skipped = std::min<uint64_t>(skip, sge.length);
      local[count] = {memory_of(keys_for(wr, *node_), sge) + skipped,
                      std::min(sge.length - skipped, lacking)};
      skip -= skipped;
      lacking -= local[count++].iov_len;
    }
    const RemoteRange rest{wr.wr.rdma.remote_addr + done_, length - done_, wr.wr.rdma.rkey};
    switch (link.copy(write, {local.data(), count}, rest)) {
      case Link::Copy::kDone: done_ += size; break;
      case Link::Copy::kFault: return IBV_WC_REM_OP_ERR;
      case Link::Copy::kPeerDown: return IBV_WC_RETRY_EXC_ERR;
      case Link::Copy::kRefused:  // the target must refuse it too, as that fails its queue pair
      case Link::Copy::kForbidden: return stage(wr, length);
    }
  }
  return IBV_WC_SUCCESS;
}

// Writes stream through the data ring. A read has one chunk out at a time, as it must collect it.
Transmitter::Result Transmitter::stage(const ibv_send_wr& wr, uint64_t length) noexcept {
  const bool write = !fetches(wr.opcode);
  staging_ = true;
  while (done_ < length) {
    if (!read_chunk_.empty()) {
      if (!outbox_.drained()) return std::nullopt;
      write_sges(node_, sges_of(wr), done_, read_chunk_.data(), read_chunk_.size());
      done_ += std::exchange(read_chunk_, {}).size();
      continue;
    }
    Slot* slot = outbox_.reserve();
    const uint32_t size = next_chunk_length(length - done_);
    std::byte* chunk =
        slot != nullptr && may_move(size, !write) ? outbox_.take_chunk(size) : nullptr;
    if (chunk == nullptr) return std::nullopt;
    put_range(*slot, wr, done_, length);
    if (write) {
      read_sges(keys_for(wr, *node_), sges_of(wr), done_, chunk, size);
      done_ += size;
    } else {
      read_chunk_ = {chunk, size};
    }
    publish(*slot, staged_record(wr.opcode), 0, size);
    outbox_.link()->kick();  // the target has no reason to poll
  }
  return IBV_WC_SUCCESS;
}

Transmitter::Result Transmitter::notify_write(const ibv_send_wr& wr, uint64_t length) noexcept {
  Slot* slot = outbox_.reserve();
  if (slot == nullptr) return std::nullopt;
  put_range(*slot, wr, 0, length);
  slot->immediate = wr.imm_data;
  publish(*slot, Record::kWriteNotice, flags_of(wr) | Slot::kImmediate, 0);
  return IBV_WC_SUCCESS;
}

}  // namespace weft::softverbs
