// A MSG endpoint's work requests, and their completions.

#include <endian.h>

#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs::msg {

constinit fi_ops_msg endpoint_msg_ops = all_transfer_ops<fi_ops_msg, Endpoint>();

Status Endpoint::send(Held& held, const Transfer& transfer) {
  const bool data = (transfer.flags & FI_REMOTE_CQ_DATA) != 0;
  ibv_send_wr request{.opcode = data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND};
  return post(held, transfer, request);
}

// MSG endpoints use the first rail, whose key is the low half.
Status Endpoint::access_remote(Held& held, const Transfer& transfer, uint64_t address,
                               uint64_t key) {
  const bool data = (transfer.flags & FI_REMOTE_CQ_DATA) != 0;
  const ibv_wr_opcode write = data ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
  ibv_send_wr request{.opcode = (transfer.flags & FI_READ) != 0 ? IBV_WR_RDMA_READ : write};
  request.wr.rdma = {address, static_cast<uint32_t>(key)};
  return post(held, transfer, request);
}

Status Endpoint::post(Held& held, const Transfer& transfer, ibv_send_wr& request) {
  const State state = state_.load(std::memory_order_relaxed);
  if ((state != State::kConnected && state != State::kAccepting) || !tx_.cq) {
    return refuse_transfer(tx_);
  }
  if ((transfer.flags & FI_REMOTE_CQ_DATA) != 0 && device().iwarp) {
    return Log().refuse(Status::kNotImplemented, "%s carries no CQ data", device().name.c_str());
  }
  const size_t size = total_size(transfer.iovs);
  const Status fits =
      check_size(size, transfer.flags, info_->tx_attr->inject_size, device().max_message);
  if (fits != Status::kOk) return fits;
  if (sends_.full()) engine_.poll(held);
  if (sends_.full()) return Status::kAgain;

  const bool read = request.opcode == IBV_WR_RDMA_READ;
  const bool in_line = !read && size <= device().max_inline;
  Buffers buffers = in_line ? Buffers(transfer.iovs)
                            : Buffers(*domain_, transfer, read ? device().read_target_access() : 0);
  buffers.put_in(request);
  request.imm_data = htobe32(static_cast<uint32_t>(transfer.data));
  const bool signal = (transfer.flags & FI_COMPLETION) != 0 || buffers.registrations;
  const unsigned flags = (in_line && size != 0 ? IBV_SEND_INLINE : 0) |
                         (signal ? IBV_SEND_SIGNALED : 0) |
                         ((transfer.flags & FI_FENCE) != 0 ? IBV_SEND_FENCE : 0);

  Context& context = held.alloc_context(transfer);
  context.attachment = std::move(buffers.registrations);
  const Status status = sends_.post(request, flags);
  status == Status::kOk ? sends_.await(context) : held.free_context(context);
  return status;
}

Status Endpoint::receive(Held& held, const Transfer& transfer) {
  if (shared_) return Log().refuse(Status::kInvalid, "receives go to the shared receive context");
  if (qp_ == nullptr || !rx_.cq) return refuse_transfer(rx_);
  return own_receives_.post(held, transfer, qp_, ibv_post_recv);
}

void Endpoint::on_completion(Held& held, const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS && completion.status != IBV_WC_WR_FLUSH_ERR) {
    Log().warn("an operation failed, which ends the connection: %s",
               ibv_wc_status_str(completion.status));
    const std::lock_guard guard(cm_mutex());
    id_.disconnect();
  }
  if (!SendQueue::is_send(completion)) return on_receive(held, completion);
  sends_.retire(completion, [&](Context& send) { finish(held, send, completion.status); });
}

void Endpoint::on_receive(Held& held, const ibv_wc& completion) {
  Context& context = receives().take(completion);
  context.flags |= rx_.flags.forced;
  // Soft-RoCE reports a buffer that is too short as a malformed request, which ours never are.
  const bool too_short = completion.status == IBV_WC_LOC_QP_OP_ERR;
  context.status = too_short ? Status::kTruncated : status_of(completion.status);
  if (context.status == Status::kOk) {
    context.received = completion.byte_len;
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
      context.flags |= FI_REMOTE_CQ_DATA;
      context.data = be32toh(completion.imm_data);
    }
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      context.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA | FI_COMPLETION;
      context.capacity = context.received;
    }
  }
  finish(held, context, completion.status);
}

// fi_close discards an endpoint's operations. A shared receive is not the endpoint's to discard.
void Endpoint::finish(Held& held, Context& context, int device_error) noexcept {
  const bool incoming = (context.flags & (FI_RECV | FI_REMOTE_WRITE)) != 0;
  context.attachment.reset();
  if (!closing_ || (incoming && shared_)) {
    (incoming ? rx_ : tx_).cq->completions().report(context, device_error);
  }
  held.free_context(context);
}

}  // namespace weft::verbs::msg
