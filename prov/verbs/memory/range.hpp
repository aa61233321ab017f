#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace weft::verbs {

inline size_t page_size() noexcept { return static_cast<size_t>(getpagesize()); }

// Addresses from `start` up to `end`.
struct Range {
  static Range of(const void* address, size_t size) noexcept {
    return {reinterpret_cast<uintptr_t>(address), reinterpret_cast<uintptr_t>(address) + size};
  }

  void* data() const noexcept { return reinterpret_cast<void*>(start); }
  size_t size() const noexcept { return end - start; }
  bool covers(const Range& other) const noexcept {
    return start <= other.start && other.end <= end;
  }
  bool overlaps(const Range& other) const noexcept {
    return start < other.end && other.start < end;
  }
  // The whole pages that hold the range.
  Range pages() const noexcept {
    const uintptr_t mask = page_size() - 1;
    return {start & ~mask, (end + mask) & ~mask};
  }
  // Faults the pages in. False if one may not be used so, and before Linux 5.14.
  bool populate(bool writable) const noexcept {
    const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    return madvise(pages().data(), pages().size(), advice) == 0;
  }

  uintptr_t start = 0;
  uintptr_t end = 0;
};

}  // namespace weft::verbs
