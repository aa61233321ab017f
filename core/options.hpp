#pragma once

#include <rdma/fi_endpoint.h>

#include "core/object.hpp"

// The values of fi_getopt and fi_setopt.
namespace weft {

// By value, since older headers lack the name. It is followed by the largest tagged message, RMA
// and atomic, and then by the four inject sizes.
inline constexpr int kOptMaxMsgSize = 12;

inline Status put_size_option(size_t answer, void* value, size_t* size) {
  if (std::exchange(required(size, "optlen"), sizeof answer) < sizeof answer) {
    return Log().refuse(Status::kTooSmall, "this option is a size_t");
  }
  required(static_cast<size_t*>(value), "optval") = answer;
  return Status::kOk;
}

inline size_t take_size_option(const void* value, size_t size) {
  if (size != sizeof(size_t)) Log().fail(Status::kInvalid, "this option is a size_t");
  return required(static_cast<const size_t*>(value), "optval");
}

inline bool is_min_multi_recv(int level, int name) noexcept {
  return level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV;
}

// The fi_ops_ep of T, with what it has of cancel, get_option and set_option.
template <class T>
constexpr fi_ops_ep ep_ops_of() noexcept {
  auto ops = unsupported_ops<fi_ops_ep>();
  ops.getopt = [](fid_t, int, int, void*, size_t*) { return -FI_ENOPROTOOPT; };
  ops.setopt = [](fid_t, int, int, const void*, size_t) { return -FI_ENOPROTOOPT; };
  if constexpr (requires { &T::cancel; }) ops.cancel = op<&T::cancel>;
  if constexpr (requires { &T::get_option; }) ops.getopt = op<&T::get_option>;
  if constexpr (requires { &T::set_option; }) ops.setopt = op<&T::set_option>;
  return ops;
}

template <class T>
inline constinit fi_ops_ep ep_ops = ep_ops_of<T>();

}  // namespace weft
