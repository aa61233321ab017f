#include "prov/verbs/msg/detour.hpp"

#include <endian.h>

#include "prov/verbs/msg/buffers.hpp"

namespace weft::verbs::msg {
namespace {

bool takes_receive(uint64_t flags, const Access& access) noexcept {
  return (flags & FI_REMOTE_CQ_DATA) != 0 &&
         !RegionKey::of(access.remote.items[0].key).has(RegionKey::kCqDataTakesNoReceive);
}

}  // namespace

Status Detour::begin(Held& held, const Transfer& transfer, const Access& access) {
  Relay& relay = domain_.open_relay();
  Transfer relayed = transfer;
  if (takes_receive(transfer.flags, access)) relayed.data = empty_writes_sent_;
  auto job = relay.prepare(relayed, access, connection_.peer(), connection_.pass());
  Context& operation = held.alloc_context(transfer, access);
  const bool is_carried = Relay::carries(transfer, access);
  Status status = Status::kOk;
  const Status thrown = attempt(
      [&] { is_carried ? relay.start(job) : void(status = post_write(operation, transfer)); });
  if (thrown != Status::kOk) status = thrown;
  if (status != Status::kOk) return held.free_context(operation), status;
  is_carried ? with_relay_.push_back(operation) : sends_.await(operation);
  operation_ = &operation;
  job_ = std::move(job);
  sends_.withhold_room();
  return Status::kOk;
}

// The follow-up takes another way, so it has to wait for a receipt. Without one, only the end of
// the connection completes the write.
Status Detour::post_write(Context& write, const Transfer& transfer) {
  const Segment target = write.access->remote_from(0);
  const bool in_line = target.length <= domain_.protection().device.max_inline;
  Buffers buffers = in_line ? Buffers(transfer.iovs) : Buffers(domain_, transfer, 0);
  ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
  buffers.attach_to(request);
  request.wr.rdma = {target.address, static_cast<uint32_t>(target.key)};
  write.attachment = std::move(buffers.registrations);
  const Status status =
      sends_.post(request, (in_line && target.length != 0 ? IBV_SEND_INLINE : 0) |
                               ((write.flags & FI_FENCE) != 0 ? IBV_SEND_FENCE : 0));
  if (status == Status::kOk && (write.status = sends_.post_receipt()) != Status::kOk)
    end_connection_over(write.status);
  return status;
}

bool Detour::follow_up() noexcept {
  Context& write = *operation_;
  if (write.status == Status::kOk) {
    write.status = attempt([this] { domain_.open_relay().start(job_); });
    if (write.status == Status::kOk) return with_relay_.push_back(write), true;
    end_connection_over(write.status);
  }
  return end(), false;
}

Context* Detour::take_ended() noexcept {
  if (!is_with_relay() || job_->status == Status::kAgain) return nullptr;
  Context& operation = *with_relay_.pop_front();
  operation.status = job_->status;
  if (operation.status == Status::kOk && (operation.flags & FI_READ) != 0)
    scatter(operation.results(), job_->data);
  end();
  if (connection_.has_settled()) domain_.engine().schedule_reaping();
  if (operation.status == Status::kOk && takes_receive(operation.flags, *operation.access)) {
    ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE_WITH_IMM};
    request.imm_data = htobe32(static_cast<uint32_t>(operation.data));
    on_empty_write_sent();
    operation.status = sends_.post(request, IBV_SEND_SIGNALED);
    if (operation.status == Status::kOk) return sends_.await(operation), nullptr;
  }
  if (operation.status != Status::kOk) end_connection_over(operation.status);
  return &operation;
}

void Detour::give_up() noexcept {
  if (operation_ == nullptr) return;
  const bool may_land = is_with_relay() && changes_target();
  if (operation_->status == Status::kOk)
    operation_->status = may_land ? Status::kTimedOut : Status::kCanceled;
  if (is_with_relay()) sends_.await(*with_relay_.pop_front());
  end();
}

std::optional<size_t> Detour::on_empty_write_received() noexcept {
  if (domain_.relays_cq_data()) return {};
  const auto notice = connection_.pass().take_notice(empty_writes_received_++);
  return notice ? std::optional<size_t>(notice->length) : std::nullopt;
}

void Detour::end() noexcept {
  operation_ = nullptr;
  job_.reset();
  sends_.restore_room();
}

void Detour::end_connection_over(Status failure) noexcept {
  if (connection_.can_send())
    Log().warn("an operation failed, which ends the connection: %s", describe(failure));
  static_cast<void>(attempt([this] { connection_.abort(); }));
}

}  // namespace weft::verbs::msg
