#pragma once

#include "softverbs/boundary.hpp"
#include "softverbs/cm/id.hpp"

// What the connection manager's entry points share.
namespace weft::softverbs {

// librdmacm's convention: -1, with errno.
template <class Fn>
int with_id(rdma_cm_id* handle, Fn call) noexcept {
  auto& id = static_cast<CmId&>(*handle);
  const int error = errno_of([&] {
    const std::lock_guard guard(id.device().mutex());
    call(id);
  });
  return error == 0 ? 0 : -1;
}

inline int fail_with(int error) noexcept {
  errno = error;
  return -1;
}

}  // namespace weft::softverbs
