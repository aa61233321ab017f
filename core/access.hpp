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

// A vector of up to kIovLimit items, which never allocates.
template <class T>
struct SmallVector {
  std::span<const T> all() const noexcept { return {items.data(), count}; }
  void push(const T& item) noexcept { items[count++] = item; }

  std::array<T, kIovLimit> items;
  size_t count = 0;
};

// Returns `size` bytes of the buffers, from `offset` on. Empty buffers are left out.
inline SmallVector<iovec> slice(Iovs iovs, size_t offset, size_t size) noexcept {
  SmallVector<iovec> parts;
  for (const iovec& iov : iovs) {
    const size_t skipped = std::min(iov.iov_len, offset);
    const size_t taken = std::min(iov.iov_len - skipped, size);
    if (taken != 0) parts.push({static_cast<std::byte*>(iov.iov_base) + skipped, taken});
    offset -= skipped;
    size -= taken;
  }
  return parts;
}

// The arguments of an RMA or atomic call that its Transfer does not hold. For an atomic, the
// Transfer's buffers are the operands. All lengths are in bytes.
struct Access {
  // Appends at most `lacking` bytes of the segment, and subtracts them from `lacking`.
  void add_remote(Segment segment, size_t& lacking) noexcept {
    segment.length = std::min<uint64_t>(segment.length, lacking);
    lacking -= segment.length;
    if (segment.length != 0) remote.push(segment);
  }

  // Returns the part of a remote segment that starts at byte `offset` of the operation.
  Segment remote_from(size_t offset) const noexcept {
    for (const Segment& part : remote.all()) {
      if (offset < part.length) return {part.address + offset, part.length - offset, part.key};
      offset -= part.length;
    }
    return {};
  }

  size_t size = 0;
  // None is empty, and together they have `size` bytes. RMA of no bytes leaves its key in the
  // first.
  SmallVector<Segment> remote;
  SmallVector<iovec> compare;
  SmallVector<iovec> result;
  // Valid only during the call. Either may be null.
  void** compare_descriptors = nullptr;
  void** result_descriptors = nullptr;
  fi_datatype datatype{};
  fi_op op{};
};

// An Access that is under way.
struct KeptAccess : Access {
  size_t posted;      // bytes
  size_t fetched;     // bytes
  uint8_t flags;      // of the packet that announced a large message
  bool may_share;     // its device memory with the peer's process
  std::byte* staged;  // where a read's data arrives, if not in the application's buffers
  std::array<const void*, kIovLimit> descriptors;  // of the local buffers of RMA. Each may be null
  // Of a transfer over several links: what the first of them moves, and where a piece has failed.
  size_t head;
  size_t first_missed;
  // What lets an RDM endpoint repeat it after its link has broken.
  uint64_t first_work;  // the range of its work on that link, or zeros
  uint64_t last_work;
  uint64_t next_packet;  // the number of the first packet that follows a write
  uint8_t fate;
  std::array<std::byte, kInjectSize> compare_copy;
};

}  // namespace weft
