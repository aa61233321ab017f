// RMA by real RDMA reads and writes. The target takes no part, except to report CQ data.

#include "prov/verbs/rdm/engine.hpp"
#include "prov/verbs/rdm/pieces.hpp"

namespace weft::verbs::rdm {
namespace {

// In order. An operation waits in the backlog between two, if it must.
enum Stage : uint8_t { kFresh, kAsked, kData, kNotice, kReceipt };

// An acknowledgement does not say that a write has been carried out, and iWARP does not wait for
// one.
bool needs_receipt(const Connection& route, uint64_t flags) noexcept {
  if ((flags & FI_READ) != 0) return false;
  if ((flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)) != 0) return true;
  return route.rail().device().iwarp &&
         (flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)) != FI_INJECT_COMPLETE;
}

// Copying a little costs less than registering it. On iWARP a read's sink would let peers write to
// our buffers.
bool is_copied(const Connection& route, const Context& operation) noexcept {
  const KeptAccess& access = *operation.access;
  if ((operation.flags & FI_READ) != 0 && route.rail().device().iwarp && access.size != 0)
    return false;
  return access.remote.count <= 1 && access.size <= route.eager_size();
}

// False if locked memory has run out.
bool prepare(const Connection& route, Context& operation) {
  const int rights =
      (operation.flags & FI_READ) != 0 ? route.rail().device().read_target_access() : 0;
  if (!is_copied(route, operation) &&
      !register_buffers(operation, route.rail(), operation.capacity, rights))
    return false;
  Few<Segment>& remote = operation.access->remote;
  for (size_t i = 0; i < remote.count; ++i)
    remote.items[i].key = route.device_key(remote.items[i].key);
  return true;
}

// Each of these returns -FI_EAGAIN if it has to wait.
Status post_data(Connection& route, Context& operation) {
  KeptAccess& access = *operation.access;
  const bool read = (operation.flags & FI_READ) != 0;
  if (!operation.attachment) {
    if (!route.can_copy(access.size, read)) return Status::kAgain;
    return read ? route.read_copy(access.remote_from(0), access.staged)
                : route.write_copy(access.remote_from(0), operation.iovs());
  }
  Status status = Status::kOk;
  while (status == Status::kOk && access.posted < access.size) {
    status = route.can_post()
                 ? post_piece(route, operation, read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE)
                 : Status::kAgain;
  }
  return status;
}

// A send arrives after the writes before it, and not at all if one fails.
Status post_notice(Connection& route, const Context& write) noexcept {
  if ((write.flags & FI_REMOTE_CQ_DATA) == 0) return Status::kOk;
  if (!route.can_send(Op::kWritten, 0)) return Status::kAgain;
  return route.send({.op = Op::kWritten, .tag = write.capacity, .data = write.data}, {}, 0, true);
}

Status post_stages(Connection& route, Context& operation) {
  uint8_t& stage = operation.access->stage;
  for (; stage < kReceipt; ++stage) {
    const Status status =
        stage == kData ? post_data(route, operation) : post_notice(route, operation);
    if (status != Status::kOk) return status;
  }
  if (!needs_receipt(route, operation.flags)) return Status::kOk;
  return route.can_post() ? route.post_receipt() : Status::kAgain;
}

}  // namespace

// What cannot be registered goes through the target's CPU.
bool Engine::start_rdma(Held& held, Connection& route, Context& operation) {
  uint8_t& stage = operation.access->stage;
  if (stage == kFresh) {
    if (route.rma_was_asked && !route.asked.empty()) return false;
    const Status status = attempt([&] { stage = prepare(route, operation) ? kData : kAsked; });
    if (status != Status::kOk) {
      finish(held, operation, status);
      return true;
    }
    route.rma_was_asked = stage == kAsked;
  }
  if (stage == kAsked) return ask(route, operation);
  const Status status = post_stages(route, operation);
  if (status == Status::kOk) {
    route.await(operation);
  } else if (status != Status::kAgain) {
    fail(route, status);
  }
  return status == Status::kOk;
}

void Engine::on_written(Connection& connection, const Header& header) noexcept {
  report_remote(connection, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, header.tag, header.data);
}

}  // namespace weft::verbs::rdm
