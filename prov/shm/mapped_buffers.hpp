#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "core/access.hpp"

namespace weft::shm {

// Lets a large send from memory that is not mapped fail alone, as it does where it is registered.
// Otherwise it would take a receive with it. A buffer that has passed is not asked about again.
class MappedBuffers {
 public:
  bool are_mapped(Iovs buffers) noexcept {
    return std::ranges::all_of(buffers, [this](const iovec& buffer) { return is_mapped(buffer); });
  }

 private:
  static constexpr unsigned kBits = 7;

  // An asynchronous msync only looks for a hole.
  bool is_mapped(const iovec& buffer) noexcept {
    const auto start = reinterpret_cast<uintptr_t>(buffer.iov_base);
    iovec& known = known_[start * 0x9E3779B97F4A7C15ULL >> (64 - kBits)];
    if (buffer.iov_len <= (known.iov_base == buffer.iov_base ? known.iov_len : 0)) return true;
    const size_t offset = start % getpagesize();
    if (msync(reinterpret_cast<void*>(start - offset), offset + buffer.iov_len, MS_ASYNC) != 0)
      return errno != ENOMEM;
    known = buffer;
    return true;
  }

  std::array<iovec, 1 << kBits> known_{};
};

}  // namespace weft::shm
