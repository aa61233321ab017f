// A DGRAM endpoint's work requests, and their completions.

#include <endian.h>

#include "prov/verbs/dgram/endpoint.hpp"

namespace weft::verbs::dgram {
namespace {

const Route& route_of(const Context& send) noexcept {
  return *static_cast<const Route*>(send.source);
}

}  // namespace

Status Endpoint::send(Held& held, const Transfer& transfer) {
  if (!enabled_ || !tx_.bound) return refuse_transfer(tx_);
  if (broken_) return refuse_broken();
  const Status fits =
      check_size(total_size(transfer.iovs), transfer.flags, kInjectSize, device().mtu());
  if (fits != Status::kOk) return fits;
  if (sends_.full() || !backlog_.empty()) engine_.poll(held);
  if (backlog_size_ >= info_->tx_attr->size) return Status::kAgain;
  const Route* route = routes_.find(*av_, transfer.address);
  if (route == nullptr) return Status::kInvalid;

  Context& send = held.alloc_context(transfer);
  send.source = route;
  count_message(counters_.sent_eager, send.capacity);
  if (route->handle != nullptr && !sends_.full()) {
    post(held, send);
    return Status::kOk;
  }
  if ((send.flags & FI_INJECT) != 0) send.keep_copy();
  backlog_.push_back(send);
  ++backlog_size_;
  return Status::kOk;
}

// Posts the sends in the backlog that now have a route and room, and fails those whose lookup has
// failed.
void Endpoint::flush(Held& held) {
  routes_.update();
  for (Context& send : backlog_) {
    const Route& route = route_of(send);
    if (route.handle != nullptr ? sends_.full() : route.resolving) continue;
    backlog_.remove(send);
    --backlog_size_;
    send.status = route.handle != nullptr ? Status::kOk : route.failure;
    route.handle != nullptr ? post(held, send) : complete(held, send);
  }
}

// Every send is signaled, so that closing can tell when all have left. On RC a signaled empty
// request would show that, but UD has none that the peer would not receive.
void Endpoint::post(Held& held, Context& send) noexcept {
  const Route& route = route_of(send);
  std::byte* copy = slot(sends_.posted() % send_depth_);
  gather(copy, send.iovs());
  ibv_sge sge{reinterpret_cast<uintptr_t>(copy), static_cast<uint32_t>(send.capacity),
              region_->lkey};
  const bool data = (send.flags & FI_REMOTE_CQ_DATA) != 0;
  ibv_send_wr request{.sg_list = &sge,
                      .num_sge = sge.length != 0 ? 1 : 0,
                      .opcode = data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND};
  request.imm_data = htobe32(static_cast<uint32_t>(send.data));
  request.wr.ud = {route.handle, route.qp_number, route.qkey};
  const bool in_line = sge.length != 0 && sge.length <= device().max_inline;
  send.status = sends_.post(request, IBV_SEND_SIGNALED | (in_line ? IBV_SEND_INLINE : 0));
  const bool awaited = send.status == Status::kOk && (send.flags & FI_TRANSMIT_COMPLETE) != 0;
  awaited ? sends_.await(send) : complete(held, send);
}

Status Endpoint::receive(Held& held, const Transfer& transfer) {
  if (shared_) return refuse_own_receive();
  if (!enabled_ || !rx_.bound) return refuse_transfer(rx_);
  if (broken_) return refuse_broken();
  return own_matcher_.post(held, transfer);
}

// The wr_id is the buffer's index, shifted because SendQueue::is_send() tests the lowest bit.
void Endpoint::repost(ReceiveBuffer& buffer) noexcept {
  ibv_sge sge{reinterpret_cast<uintptr_t>(buffer.memory), static_cast<uint32_t>(slot_size_),
              region_->lkey};
  ibv_recv_wr request{.wr_id = static_cast<uint64_t>(&buffer - receive_buffers_.data()) << 1,
                      .sg_list = &sge,
                      .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(qp_, &request, &refused)) {
    Log().warn("ibv_post_recv on %s: %s", device().name.c_str(), describe(from_errno(error)));
  }
}

void Endpoint::on_completion(Held& held, const ibv_wc& completion) {
  const bool failed = completion.status != IBV_WC_SUCCESS;
  if (failed && completion.status != IBV_WC_WR_FLUSH_ERR) {
    Log().warn("a datagram failed: %s", ibv_wc_status_str(completion.status));
  }
  if (failed) on_qp_error(held);
  if (SendQueue::is_send(completion)) {
    sends_.retire(completion, [&](Context& send) { complete(held, send, completion.status); });
    if (!backlog_.empty()) engine_.schedule_flush();
  } else if (!failed) {
    ReceiveBuffer& buffer = receive_buffers_[completion.wr_id >> 1];
    // Broadcom's driver may leave the VLAN tag in the upper half.
    buffer.size = (completion.byte_len & 0xFFFF) - sizeof(ibv_grh);
    count_message(counters_.received_eager, buffer.size);
    buffer.cq_data.reset();
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) buffer.cq_data = be32toh(completion.imm_data);
    matcher().on_datagram(held, buffer);
  }
}

// Any failed completion puts a UD queue pair in an error state, so the endpoint's own receives
// fail. Shared receives stay posted for the other endpoints.
void Endpoint::on_qp_error(Held& held) noexcept {
  broken_ = true;
  while (Context* receive = own_matcher_.take_receive()) {
    receive->status = Status::kIo;
    complete(held, *receive);
  }
}

Status Endpoint::refuse_broken() {
  return Log().refuse(Status::kIo, "the endpoint's queue pair has failed: open another endpoint");
}

void Endpoint::deliver(Held& held, Context& receive, ReceiveBuffer& buffer) noexcept {
  receive.received = buffer.size;
  receive.flags |= rx_.flags.forced | (buffer.cq_data ? FI_REMOTE_CQ_DATA : 0);
  receive.data = buffer.cq_data.value_or(0);
  scatter(receive.iovs(), {buffer.memory + sizeof(ibv_grh), buffer.size});
  repost(buffer);
  complete(held, receive);
}

void Endpoint::complete(Held& held, Context& context, int device_error) noexcept {
  if (context.status != Status::kOk && context.status != Status::kCanceled) ++counters_.errors;
  ((context.flags & FI_RECV) != 0 ? rx_sinks_ : tx_sinks_).report(context, {device_error});
  held.free_context(context);
}

}  // namespace weft::verbs::dgram
