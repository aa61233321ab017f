#pragma once

#include <cerrno>

#include "softverbs/softverbs.hpp"

// The header wraps these in inline functions. Here they are the library's own symbols.
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace weft::softverbs {

// Whether there is a device. If not, errno is ENODEV, and the first call says why on stderr.
bool device_present() noexcept;

// A failure in each of the interface's three conventions.
inline int as_code(int error) noexcept { return errno = error; }

inline int as_minus_one(int error) noexcept {
  errno = error;
  return -1;
}

inline std::nullptr_t as_null(int error) noexcept {
  errno = error;
  return nullptr;
}

}  // namespace weft::softverbs

namespace soft = weft::softverbs;
