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

void Endpoint::tend(Held& held) {
  routes_.take_answers();
  for (Context& send : backlog_) {
    const Route& route = route_of(send);
    if (route.handle != nullptr ? sends_.full() : route.asking) continue;
    backlog_.remove(send);
    --backlog_size_;
    send.status = route.handle != nullptr ? Status::kOk : route.failure;
    route.handle != nullptr ? post(held, send) : finish(held, send);
  }
}

// Every send is signaled: UD has no empty request with which closing could ask after the others.
void Endpoint::post(Held& held, Context& send) noexcept {
  const Route& route = route_of(send);
  std::byte* copy = buffer(sends_.posted() % send_depth_);
  gather(copy, send.iovs());
  ibv_sge sge{reinterpret_cast<uintptr_t>(copy), static_cast<uint32_t>(send.capacity),
              region_->lkey};
  const bool data = (send.flags & FI_REMOTE_CQ_DATA) != 0;
  ibv_send_wr request{.sg_list = &sge,
                      .num_sge = sge.length != 0 ? 1 : 0,
                      .opcode = data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND};
  request.imm_data = htobe32(static_cast<uint32_t>(send.data));
  request.wr.ud = {route.handle, route.qp_number, route.qkey};
  const bool in_line = sge.length != 0 && sge.length <= device().small_inline();
  send.status = sends_.post(request, IBV_SEND_SIGNALED | (in_line ? IBV_SEND_INLINE : 0));
  const bool awaited = send.status == Status::kOk && (send.flags & FI_TRANSMIT_COMPLETE) != 0;
  awaited ? sends_.await(send) : finish(held, send);
}

Status Endpoint::receive(Held& held, const Transfer& transfer) {
  if (shared_) return refuse_own_receive();
  if (!enabled_ || !rx_.bound) return refuse_transfer(rx_);
  if (broken_) return refuse_broken();
  return own_mailbox_.post(held, transfer);
}

void Endpoint::repost(Arrival& arrival) noexcept {
  ibv_sge sge{reinterpret_cast<uintptr_t>(arrival.buffer), static_cast<uint32_t>(stride_),
              region_->lkey};
  ibv_recv_wr request{.wr_id = static_cast<uint64_t>(&arrival - arrivals_.data()) << 1,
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
  if (failed) break_down(held);
  if (SendQueue::is_send(completion)) {
    sends_.retire(completion, [&](Context& send) { finish(held, send, completion.status); });
    if (!backlog_.empty()) engine_.ask_for_tending();
  } else if (!failed) {
    Arrival& arrival = arrivals_[completion.wr_id >> 1];
    arrival.size = completion.byte_len - sizeof(ibv_grh);
    count_message(counters_.received_eager, arrival.size);
    arrival.data.reset();
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) arrival.data = be32toh(completion.imm_data);
    mailbox().arrive(held, arrival);
  }
}

// Any failure puts a UD queue pair in an error state. Shared receives are left to the others.
void Endpoint::break_down(Held& held) noexcept {
  broken_ = true;
  while (Context* receive = own_mailbox_.take_receive()) {
    receive->status = Status::kIo;
    finish(held, *receive);
  }
}

Status Endpoint::refuse_broken() {
  return Log().refuse(Status::kIo, "the endpoint's queue pair has failed: open another endpoint");
}

void Endpoint::deliver(Held& held, Context& receive, Arrival& arrival) noexcept {
  receive.received = arrival.size;
  receive.flags |= rx_.flags.forced | (arrival.data ? FI_REMOTE_CQ_DATA : 0);
  receive.data = arrival.data.value_or(0);
  scatter(receive.iovs(), {arrival.buffer + sizeof(ibv_grh), arrival.size});
  repost(arrival);
  finish(held, receive);
}

void Endpoint::finish(Held& held, Context& context, int device_error) noexcept {
  if (context.status != Status::kOk && context.status != Status::kCanceled) ++counters_.errors;
  ((context.flags & FI_RECV) != 0 ? rx_sinks_ : tx_sinks_).report(context, {device_error});
  held.free_context(context);
}

}  // namespace weft::verbs::dgram
