#include "core/endpoint_ops.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include "core/object.hpp"

namespace weft {

void clear_ops(fid_ep& endpoint) noexcept {
  endpoint.cm = &no_ops<fi_ops_cm>;
  endpoint.msg = &no_ops<fi_ops_msg>;
  endpoint.rma = &no_ops<fi_ops_rma>;
  endpoint.tagged = &no_ops<fi_ops_tagged>;
  endpoint.atomic = &no_ops<fi_ops_atomic>;
  endpoint.collective = &no_ops<fi_ops_collective>;
}

Status control_op_flags(int command, void* argument, OpFlags* tx, OpFlags& rx) {
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return Status::kNotImplemented;
  uint64_t& flags = required(static_cast<uint64_t*>(argument), "arg");
  const uint64_t direction = flags & kDirections;
  if (direction != FI_RECV && (direction != FI_TRANSMIT || tx == nullptr)) {
    return Log().refuse(Status::kInvalid, "name one direction: FI_TRANSMIT or FI_RECV");
  }
  OpFlags& chosen = direction == FI_RECV ? rx : *tx;
  if (command == FI_GETOPSFLAG) {
    flags = chosen.defaults;
  } else {
    allow_flags(flags & ~direction, chosen.allowed & ~(FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE));
    chosen.defaults = flags & ~direction;
  }
  return Status::kOk;
}

}  // namespace weft
