#include "prov/verbs/send_queue.hpp"

#include "core/log.hpp"

namespace weft::verbs {
namespace {

bool is_own_fault(ibv_wc_status status) noexcept {
  constexpr std::array kFaults{IBV_WC_LOC_LEN_ERR,    IBV_WC_LOC_PROT_ERR,    IBV_WC_LOC_ACCESS_ERR,
                               IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR};
  return std::ranges::count(kFaults, status) != 0;
}

}  // namespace

Status status_of(ibv_wc_status status) noexcept {
  switch (status) {
    case IBV_WC_SUCCESS: return Status::kOk;
    case IBV_WC_WR_FLUSH_ERR: return Status::kCanceled;
    case IBV_WC_LOC_LEN_ERR: return Status::kTruncated;
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR: return Status::kNoAccess;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR: return Status::kRemoteIo;
    case IBV_WC_RETRY_EXC_ERR: return Status::kConnectionReset;
    case IBV_WC_RNR_RETRY_EXC_ERR: return Status::kNoReceive;
    default: return Status::kIo;
  }
}

// Its number is 0, which retires nothing if it is flushed.
Status SendQueue::speak_first(ibv_qp* qp, Scratch* scratch) noexcept {
  if (scratch == nullptr) return Status::kOk;
  ibv_send_wr request{.wr_id = 1, .opcode = IBV_WR_RDMA_WRITE};
  scratch->fill_in(request);
  request.wr.rdma.remote_addr += scratch->theirs.greeting;
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(qp, &request, &refused);
  return is_refusal(error) ? post_failed(error) : Status::kOk;
}

// Reads are carried out in order, so a fence adds nothing to one, and Soft-iWARP refuses it.
unsigned SendQueue::fit_for_iwarp(ibv_send_wr& request, unsigned flags) noexcept {
  if (request.num_sge == 0) scratch_->fill_in(request);
  if (request.opcode != IBV_WR_RDMA_READ) return flags;
  return (flags & ~IBV_SEND_FENCE) | IBV_SEND_SIGNALED;
}

uint64_t SendQueue::judge(const ibv_wc& completion) noexcept {
  const uint64_t number = completion.wr_id >> 1;
  if (number <= retired_) return number;
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    blame(number, completion.status);
  }
  const bool confirms =
      !has_failed_ && (!completes_early_ || completion.opcode == IBV_WC_RDMA_READ);
  if (confirms) confirmed_ = number;
  return completes_early_ ? reads_.on_completion(number, confirms) : number;
}

Status SendQueue::post_empty() noexcept {
  ibv_send_wr request{.opcode = completes_early_ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE};
  return queue(request, IBV_SEND_SIGNALED);
}

Status SendQueue::request_receipt() noexcept {
  if (all_arrived() || receipt_ == posted_ || full() || !can_read()) return Status::kOk;
  const Status status = post_empty();
  if (status == Status::kOk) receipt_ = posted_;
  return status;
}

Status SendQueue::keep_alive() noexcept {
  constexpr uint8_t kMostSilentTicks = 3;
  const bool asked = keep_alive_ > retired_ || full() || !can_read();
  const bool moved = std::exchange(retired_at_tick_, retired_) != retired_;
  silent_ticks_ = asked && !moved && completes_early_ ? silent_ticks_ + 1 : 0;
  if (asked) return silent_ticks_ < kMostSilentTicks ? Status::kOk : Status::kTimedOut;
  const Status status = post_empty();
  keep_alive_ = posted_;
  return status;
}

Status SendQueue::add_to_chain(ibv_send_wr& request, unsigned flags) noexcept {
  label(request, flags);
  note_if_read(request);
  // Broadcom's driver may give a request with no element the length of the one before it.
  if (request.num_sge == 0 && request.opcode <= IBV_WR_RDMA_READ) {
    const Status status = post_chain(nullptr);
    return status == Status::kOk ? post_chain(&request) : status;
  }
  if (!Chain::takes(request)) return post_chain(&request);
  chain_->add(request);
  return chain_->full() ? post_chain(nullptr) : Status::kOk;
}

Status SendQueue::close_chain() noexcept {
  const Status status = post_chain(nullptr);
  chain_ = nullptr;
  return status;
}

Status SendQueue::post_chain(ibv_send_wr* last) noexcept {
  ibv_send_wr* const first = chain_->take(last);
  ibv_send_wr* refused = first;
  const int error = first != nullptr ? ibv_post_send(qp_, first, &refused) : 0;
  return is_refusal(error) ? post_failed(error) : Status::kOk;
}

Status SendQueue::post_receipt() noexcept {
  ibv_send_wr request{.opcode = IBV_WR_RDMA_READ};
  return post(request, IBV_SEND_SIGNALED);
}

// An operation may take several requests. The first that fails gives it its status. A device fails
// the oldest request that it has not finished, but may flush without a word for unsignaled ones.
// Some drivers give the error to the oldest unsignaled one instead, though a send has no key.
void SendQueue::blame(uint64_t number, ibv_wc_status status) noexcept {
  if (!std::exchange(has_failed_, true) && status != IBV_WC_WR_FLUSH_ERR) {
    if (!completes_early_) confirmed_ = number - 1;
    if (is_own_fault(status)) fault_ = {number, status_of(status)};
  }
  Context* owner = waiting_.find([&](const Context& context) {
    return context.order >= number &&
           (status != IBV_WC_REM_ACCESS_ERR || (context.flags & FI_SEND) == 0);
  });
  if (owner != nullptr && owner->status == Status::kOk) owner->status = status_of(status);
}

// We keep the accounts, so this is never a full queue, and retrying would not help.
Status SendQueue::post_failed(int error) noexcept {
  const Status status = from_errno(error);
  return Log().refuse(status, "ibv_post_send: %s", describe(status));
}

}  // namespace weft::verbs
