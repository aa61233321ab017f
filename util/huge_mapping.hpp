#pragma once

#include <cstdint>

#include "util/fd.hpp"

namespace weft {

// Private, zeroed memory for a pool, on huge pages as far as it fills them and the kernel has any.
// They spare both the CPU and a NIC most of their address translations.
class HugeMapping {
 public:
  explicit HugeMapping(size_t size) : room_(size + kHugePage) {
    data_ = room_.data() + -reinterpret_cast<uintptr_t>(room_.data()) % kHugePage;
    madvise(data_, size, MADV_HUGEPAGE);
  }

  std::byte* data() const noexcept { return data_; }

 private:
  static constexpr size_t kHugePage = 2 << 20;

  Mapping room_;
  std::byte* data_;
};

}  // namespace weft
