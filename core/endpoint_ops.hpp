#pragma once

#include <rdma/fi_cm.h>

#include "core/transfer_ops.hpp"

// The tables and controls that endpoints and shared contexts have in common.
namespace weft {

inline constexpr uint64_t kDirections = FI_TRANSMIT | FI_RECV;

// An endpoint with no operations yet: every table answers -FI_ENOSYS.
void clear_ops(fid_ep& endpoint) noexcept;

// The fi_ops_cm of an endpoint that makes no connections.
template <class T>
inline constinit fi_ops_cm name_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&T::set_name>;
  ops.getname = op<&T::get_name>;
  return ops;
}();

// Handles FI_GETOPSFLAG and FI_SETOPSFLAG. `tx` may be null.
Status control_op_flags(int command, void* argument, OpFlags* tx, OpFlags& rx);

}  // namespace weft
