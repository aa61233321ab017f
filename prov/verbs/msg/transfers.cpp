// A MSG endpoint's work requests, and their completions.

#include <endian.h>

#include "core/atomic_ops.hpp"
#include "core/device_ops.hpp"
#include "prov/verbs/msg/device_transfer.hpp"
#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs::msg {
namespace {

constexpr uint64_t kNoticeFlags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA | FI_COMPLETION;

}  // namespace

void Endpoint::install_transfer_ops() noexcept {
  msg = transfer_ops_for<fi_ops_msg, Endpoint>(device_memory_);
  if ((info_->caps & FI_RMA) != 0) rma = &rma_ops<Endpoint>;
  if ((info_->caps & FI_ATOMIC) != 0) atomic = &atomic_ops<Endpoint>;
}

Status Endpoint::send(Held& held, const Transfer& transfer) {
  const bool data = (transfer.flags & FI_REMOTE_CQ_DATA) != 0;
  ibv_send_wr request{.opcode = data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND};
  return post_transfer(held, transfer, request, counters_.sent_eager);
}

Status Endpoint::send_any(Held& held, const Transfer& transfer) {
  return post_any(held, transfer, nullptr);
}

Status Endpoint::access(Held& held, const Transfer& transfer, const Access& access) {
  return device_memory_ != nullptr ? post_any(held, transfer, &access)
                                   : post_access(held, transfer, access);
}

// A bounce buffer is filled now, and emptied when its operation ends. So the NIC's own fence would
// not make one wait for an earlier read.
Status Endpoint::post_any(Held& held, const Transfer& transfer, const Access* access) {
  const auto is_read = [](const Context& posted) { return (posted.flags & FI_READ) != 0; };
  if ((transfer.flags & FI_FENCE) != 0 && connection_.can_send() &&
      sends_.awaited().find(is_read) != nullptr) {
    const Status status = sends_.request_receipt();
    return engine_.poll(held), status != Status::kOk ? status : Status::kAgain;
  }
  if (const Status status = check_send_room(held, 1); status != Status::kOk) return status;
  const bool is_carried = access != nullptr && Relay::carries(transfer, *access);
  return DeviceTransfer::post(
      domain(), device_options_.means(), transfer, access, info_->tx_attr->iov_limit,
      is_carried ? detour_.with_relay() : sends_.awaited(),
      [&](const Transfer& plain, const Access* remote) {
        return access != nullptr ? post_access(held, plain, *remote) : send(held, plain);
      });
}

// A NIC's write is visible on a GPU once the NIC has read that GPU. The target's relay has to see
// to that if the region allows no reads, or may be closed as soon as the CQ data has come.
Status Endpoint::post_access(Held& held, const Transfer& transfer, const Access& access) {
  if (access.remote.count > 1) return Log().refuse(Status::kInvalid, "the rma_iov_limit is 1");
  if (Relay::carries(transfer, access)) return post_relayed(held, transfer, access);
  const Segment target = access.remote_from(0);
  const bool is_atomic = (transfer.flags & FI_ATOMIC) != 0;
  const bool reads = (transfer.flags & FI_READ) != 0;
  const bool shows_on_device = RegionKey::of(target.key).has(RegionKey::kOnDevice) &&
                               (is_atomic || !reads) &&
                               (transfer.flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0 &&
                               tx_sinks_.observes(transfer.flags);
  const Segment read_back =
      shows_on_device ? Segment{target.address + target.length - 1, 1, target.key} : Segment{};
  if (is_atomic) return post_atomic(held, transfer, access, read_back);
  const RegionKey key = RegionKey::of(access.remote.items[0].key);
  const bool data = !reads && (transfer.flags & FI_REMOTE_CQ_DATA) != 0;
  if ((data && key.has(RegionKey::kCqDataTakesNoReceive)) ||
      (shows_on_device && (data || key.has(RegionKey::kWriteOnly))))
    return post_relayed(held, transfer, access);
  const ibv_wr_opcode write = data ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
  ibv_send_wr request{.opcode = reads ? IBV_WR_RDMA_READ : write};
  request.wr.rdma = {target.address, static_cast<uint32_t>(target.key)};
  const Status status =
      post_transfer(held, transfer, request, reads ? counters_.reads : counters_.writes, read_back);
  if (data && access.size == 0 && status == Status::kOk) detour_.on_empty_write_sent();
  return status;
}

// The relay gets it only when all before it has arrived.
Status Endpoint::post_relayed(Held& held, const Transfer& transfer, const Access& access) {
  const size_t iov_limit = info_->tx_attr->iov_limit;
  if (transfer.iovs.size() > iov_limit) return refuse_iov_count(transfer, iov_limit);
  const bool is_atomic = (transfer.flags & FI_ATOMIC) != 0;
  Status status = is_atomic ? DeviceAtomics::check(transfer, access)
                            : check_size(access.size, transfer.flags, info_->tx_attr->inject_size,
                                         device().max_message);
  if (status == Status::kOk) status = check_cq_data(transfer);
  if (status == Status::kOk) status = check_send_room(held, 2);
  if (status != Status::kOk) return status;
  if (Relay::carries(transfer, access) && !sends_.all_arrived()) {
    status = sends_.request_receipt();
    return engine_.poll(held), status != Status::kOk ? status : Status::kAgain;
  }
  engine_.enable_flush(held, *this);
  if (status = detour_.begin(held, transfer, access); status != Status::kOk) return status;
  const bool reads = (transfer.flags & FI_READ) != 0;
  count_message(is_atomic ? counters_.atomics
                : reads   ? counters_.reads
                          : counters_.writes,
                access.size);
  return Status::kOk;
}

// If the relay's write goes on as a request for its CQ data, the rest of it has landed already.
void Endpoint::flush(Held& held) {
  const uint64_t posted = sends_.posted();
  if (Context* ended = detour_.take_ended()) complete(held, *ended);
  if (sends_.posted() != posted) last_taken_for_done_ = sends_.posted();
  if (!domain().relays_cq_data()) return;
  while (const auto notice = connection_.pass().take_notice()) {
    Context& entry = held.alloc_context({.flags = kNoticeFlags, .data = notice->data});
    entry.capacity = entry.received = notice->length;
    complete(held, entry);
  }
}

Status Endpoint::check_cq_data(const Transfer& transfer) const {
  if ((transfer.flags & FI_REMOTE_CQ_DATA) == 0 || device().has_immediates) return Status::kOk;
  return Log().refuse(Status::kNotImplemented, "%s carries no CQ data", device().name.c_str());
}

// If the send queue lacks room for the requests, this polls once before it returns kAgain.
Status Endpoint::check_send_room(Held& held, int64_t requests) {
  if (!connection_.can_send() || !tx_.bound) return refuse_transfer(tx_);
  if (sends_.room() < requests) engine_.poll(held);
  return sends_.room() < requests ? Status::kAgain : Status::kOk;
}

// A receipt is an empty RDMA read behind an operation, whose completion proves that the peer's
// device has carried the operation out. A message then is in a posted receive, so it has been both
// delivered and matched. On iWARP a send's own completion does not even prove that it has arrived.
bool Endpoint::needs_receipt(uint64_t flags) const noexcept {
  const uint64_t levels =
      FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | (device().iwarp ? FI_TRANSMIT_COMPLETE : 0);
  return (flags & levels) != 0 && (flags & FI_READ) == 0;
}

Status Endpoint::post_transfer(Held& held, const Transfer& transfer, ibv_send_wr& request,
                               fi_weft_traffic& traffic, const Segment& read_back) {
  const size_t iov_limit = info_->tx_attr->iov_limit;
  if (transfer.iovs.size() > iov_limit) return refuse_iov_count(transfer, iov_limit);
  const bool observed = tx_sinks_.observes(transfer.flags);
  const bool receipt = observed && needs_receipt(transfer.flags);
  const size_t size = total_size(transfer.iovs);
  Status status =
      check_size(size, transfer.flags, info_->tx_attr->inject_size, device().max_message);
  if (status == Status::kOk) status = check_send_room(held, receipt ? 2 : 1);
  if (status != Status::kOk) return status;
  const bool read = request.opcode == IBV_WR_RDMA_READ;
  if (((read || receipt) && !sends_.can_read()) ||
      ((transfer.flags & FI_FENCE) != 0 && !sends_.can_fence())) {
    return engine_.poll(held), Status::kAgain;
  }
  if (status = check_cq_data(transfer); status != Status::kOk) return status;

  const bool in_line = !read && size <= device().max_inline;
  Buffers buffers = in_line ? Buffers(transfer.iovs)
                            : Buffers(domain(), transfer, read ? device().read_target_access() : 0);
  buffers.attach_to(request);
  request.imm_data = htobe32(static_cast<uint32_t>(transfer.data));
  const bool signal = !receipt && (observed || buffers.registrations);
  const unsigned flags =
      (in_line && size != 0 ? IBV_SEND_INLINE : 0) | (signal ? IBV_SEND_SIGNALED : 0);
  Context& context = held.alloc_context(transfer);
  context.attachment = std::move(buffers.registrations);
  count_message(traffic, size);
  status = post_request(held, context, request, flags, receipt, read_back);
  const bool done_early = observed ? device().iwarp && !receipt : (transfer.flags & FI_INJECT) != 0;
  if (status == Status::kOk && !read && done_early) last_taken_for_done_ = sends_.posted();
  return status;
}

Status Endpoint::post_atomic(Held& held, const Transfer& transfer, const Access& access,
                             const Segment& read_back) {
  const bool receipt = read_back.length != 0;
  Status status = DeviceAtomics::check(transfer, access);
  if (status == Status::kOk) status = check_send_room(held, receipt ? 2 : 1);
  if (status != Status::kOk) return status;

  ibv_sge result = atomics_->result_slot(sends_.posted());
  ibv_send_wr request = DeviceAtomics::make_request(transfer, access, result);
  Context& context = held.alloc_context(transfer, access);
  context.access->staged = reinterpret_cast<std::byte*>(result.addr);
  count_message(counters_.atomics, result.length);
  return post_request(held, context, request, IBV_SEND_SIGNALED, receipt, read_back);
}

// If the receipt cannot be posted, the operation could never complete. Ending the connection then
// flushes it with an error.
Status Endpoint::post_request(Held& held, Context& context, ibv_send_wr& request, unsigned flags,
                              bool receipt, const Segment& read_back) {
  const Status status =
      sends_.post(request, flags | ((context.flags & FI_FENCE) != 0 ? IBV_SEND_FENCE : 0));
  if (status != Status::kOk) {
    held.free_context(context);
    return status;
  }
  if (receipt && (context.status = post_receipt(held, read_back)) != Status::kOk)
    connection_.abort();
  sends_.await(context);
  return Status::kOk;
}

Status Endpoint::post_receipt(Held& held, const Segment& read_back) noexcept {
  if (read_back.length == 0) return sends_.post_receipt();
  const ibv_mr* unread = nullptr;
  const Status status = attempt([&] { unread = &engine_.overflow_buffer(held); });
  if (status != Status::kOk) return status;
  ibv_sge byte{reinterpret_cast<uintptr_t>(unread->addr), 1, unread->lkey};
  ibv_send_wr request{.sg_list = &byte, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
  request.wr.rdma = {read_back.address, static_cast<uint32_t>(read_back.key)};
  return sends_.post(request, IBV_SEND_SIGNALED);
}

Status Endpoint::receive(Held& held, const Transfer& transfer) {
  if (shared_) return refuse_own_receive();
  if (qp_ == nullptr || !rx_.bound) return refuse_transfer(rx_);
  if (connection_.has_settled()) engine_.schedule_reaping();
  return own_receives_.post(held, transfer, qp_, ibv_post_recv);
}

Status Endpoint::receive_any(Held& held, const Transfer& transfer) {
  return DeviceTransfer::post(
      domain(), device_options_.means(), transfer, nullptr, own_receives_.iov_limit(),
      own_receives_.posted(),
      [&](const Transfer& plain, const Access* /*none*/) { return receive(held, plain); });
}

void Endpoint::on_completion(Held& held, const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS && completion.status != IBV_WC_WR_FLUSH_ERR) {
    Log().warn("an operation failed, which ends the connection: %s",
               ibv_wc_status_str(completion.status));
    connection_.abort();
  } else if (completion.status != IBV_WC_SUCCESS && connection_.established()) {
    connection_.abort();  // until then, Intel's driver would not flush what is posted next
  }
  if (!SendQueue::is_send(completion)) return on_receive(held, completion);
  sends_.retire(completion, [&](Context& send) { complete(held, send, completion.status); });
}

// The peer is probed only while an operation waits for it. The endpoint's own receives count, but
// shared ones do not, since any peer may complete those.
void Endpoint::keep_alive(Held& /*held*/) {
  if (detour_.is_with_relay()) return;  // the relay does its own probing
  if (!connection_.established() || (own_receives_.count() == 0 && !sends_.awaits_any())) return;
  const Status status = sends_.keep_alive();
  if (status == Status::kOk) return;
  Log().warn("the keep-alive failed, which ends the connection: %s", describe(status));
  connection_.abort();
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
      context.flags = kNoticeFlags;
      if (device_memory_ != nullptr) context.status = attempt([&] { on_device_write(context); });
      context.capacity = context.received;
    } else {
      count_message(counters_.received_eager, completion.byte_len);
    }
  }
  complete(held, context, completion.status);
}

// What the relay has taken part in is visible already.
void Endpoint::on_device_write(Context& entry) {
  const auto length = entry.received == 0 ? detour_.on_empty_write_received() : std::nullopt;
  if (!length) return device_memory_->flush_targets(device_options_.means());
  entry.received = *length;
}

void Endpoint::complete(Held& held, Context& context, int device_error) noexcept {
  const bool incoming = (context.flags & (FI_RECV | FI_REMOTE_WRITE)) != 0;
  if (context.attachment || context.access != nullptr) [[unlikely]] {
    if (detour_.is_of(context) && detour_.follow_up()) return;
    context.unstage();
    if (context.attachment) context.attachment->on_end(context);
    held.free_extras(context);
  }
  if (context.status != Status::kOk) ++counters_.errors;
  (incoming ? rx_sinks_ : tx_sinks_)
      .report(context, {context.status != Status::kOk ? device_error : 0});
  held.free_plain_context(context);
}

}  // namespace weft::verbs::msg
