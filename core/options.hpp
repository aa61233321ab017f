#pragma once

#include <rdma/fi_endpoint.h>

#include "core/object.hpp"

// The values of fi_getopt and fi_setopt.
namespace weft {

// These are given as numbers, because older headers lack the names. After the option for the
// largest message come those for the largest tagged message, RMA and atomic, and then the four
// inject sizes.
inline constexpr int kOptCudaApiPermitted = 10;
inline constexpr int kOptSharedMemoryPermitted = 11;
inline constexpr int kOptMaxMsgSize = 12;

template <class T>
inline constexpr const char* kOptionType = std::is_same_v<T, bool>  ? "a bool"
                                           : std::is_same_v<T, int> ? "an int"
                                                                    : "a size_t";

template <class T>
Status put_option(std::type_identity_t<T> answer, void* value, size_t* size) {
  if (std::exchange(required(size, "optlen"), sizeof answer) < sizeof answer) {
    return Log().refuse(Status::kTooSmall, "this option is %s", kOptionType<T>);
  }
  required(static_cast<T*>(value), "optval") = answer;
  return Status::kOk;
}

template <class T>
T take_option(const void* value, size_t size) {
  if (size != sizeof(T)) Log().fail(Status::kInvalid, "this option is %s", kOptionType<T>);
  return required(static_cast<const T*>(value), "optval");
}

inline bool is_shared_memory_permitted(int level, int name) noexcept {
  return level == FI_OPT_ENDPOINT && name == kOptSharedMemoryPermitted;
}

inline bool is_min_multi_recv(int level, int name) noexcept {
  return level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV;
}

// The fi_ops_ep of T. It has cancel, getopt and setopt where T has those methods.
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
inline constinit Padded<fi_ops_ep> ep_ops = ep_ops_of<T>();

}  // namespace weft
