#pragma once

#include <rdma/fi_domain.h>

#include <array>

#include "util/bytes.hpp"

namespace weft {

inline constexpr size_t kIovLimit = 4;
inline constexpr size_t kInjectSize = 192;

// A range of a peer's memory.
struct Segment {
  uint64_t address;
  uint64_t length;
  uint64_t key;
};

// A list of up to kIovLimit.
template <class T>
struct Few {
  std::span<const T> all() const noexcept { return {items.data(), count}; }
  void push(const T& item) noexcept { items[count++] = item; }

  std::array<T, kIovLimit> items;
  size_t count = 0;
};

// `size` bytes of the buffers, from `offset` on. Empty buffers are left out.
inline Few<iovec> slice(Iovs iovs, size_t offset, size_t size) noexcept {
  Few<iovec> parts;
  for (const iovec& iov : iovs) {
    const size_t skipped = std::min(iov.iov_len, offset);
    const size_t taken = std::min(iov.iov_len - skipped, size);
    if (taken != 0) parts.push({static_cast<std::byte*>(iov.iov_base) + skipped, taken});
    offset -= skipped;
    size -= taken;
  }
  return parts;
}

// What an RMA or atomic call has beyond its Transfer, whose buffers are an atomic's operands.
// All lengths are in bytes.
struct Access {
  // Adds as much of the segment as `size` still lacks.
  void add_remote(Segment segment, size_t& lacking) noexcept {
    segment.length = std::min<uint64_t>(segment.length, lacking);
    lacking -= segment.length;
    if (segment.length != 0) remote.push(segment);
  }

  // What is left of the segment that holds byte `offset`.
  Segment remote_from(size_t offset) const noexcept {
    for (const Segment& part : remote.all()) {
      if (offset < part.length) return {part.address + offset, part.length - offset, part.key};
      offset -= part.length;
    }
    return {};
  }

  size_t size = 0;
  Few<Segment> remote;  // none is empty, and together they have `size` bytes
  Few<iovec> compare;
  Few<iovec> result;
  fi_datatype datatype{};
  fi_op op{};
};

// An Access that is under way.
struct KeptAccess : Access {
  size_t posted;      // bytes
  size_t fetched;     // bytes
  uint8_t stage;      // for the endpoint's own use
  std::byte* staged;  // where a read's data arrives, if not in the application's buffers
  std::array<std::byte, kInjectSize> compare_copy;
};

}  // namespace weft
