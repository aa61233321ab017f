#include "prov/verbs/send_queue.hpp"

#include "core/log.hpp"

namespace weft::verbs {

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

bool SendQueue::request_receipt() noexcept {
  if (outstanding() == 0 || receipt_ == posted_ || full()) return false;
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  const bool posted = post(request, IBV_SEND_SIGNALED) == Status::kOk;
  receipt_ = posted_;
  return posted;
}

// We keep the accounts, so this is never a full queue, and retrying would not help.
Status SendQueue::post_failed(int error) noexcept {
  const Status status = from_errno(error);
  return Log().refuse(status, "ibv_post_send: %s", describe(status));
}

}  // namespace weft::verbs
