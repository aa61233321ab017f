#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::verbs {

// Addresses from `start` up to `end`.
struct Range {
  static Range of(const void* address, size_t size) noexcept {
    return {reinterpret_cast<uintptr_t>(address), reinterpret_cast<uintptr_t>(address) + size};
  }

  size_t size() const noexcept { return end - start; }
  bool covers(const Range& other) const noexcept {
    return start <= other.start && other.end <= end;
  }
  bool overlaps(const Range& other) const noexcept {
    return start < other.end && other.start < end;
  }

  uintptr_t start = 0;
  uintptr_t end = 0;
};

}  // namespace weft::verbs
