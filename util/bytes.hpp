#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace weft {

using Bytes = std::span<const std::byte>;
using Iovs = std::span<const iovec>;

template <class T>
Bytes bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span(&value, 1));
}

// A copy of what another process may be changing. The compiler cannot go back to the original, so
// what has been checked is what is used.
template <class T>
[[gnu::always_inline]] inline T read_once(const T& shared) noexcept {
  T copy = shared;
  asm("" : "+m"(copy));
  return copy;
}

// This is memcpy, inlined for the commonest sizes. Null pointers are fine when `size` is zero.
[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, size_t size) noexcept {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  if (size - 8 <= 8) {
    std::memcpy(out, in, 8);
    std::memcpy(out + size - 8, in + size - 8, 8);
  } else if (size - 16 <= 16) {
    std::memcpy(out, in, 16);
    std::memcpy(out + size - 16, in + size - 16, 16);
  } else if (size - 32 <= 32) {
    std::memcpy(out, in, 32);
    std::memcpy(out + size - 32, in + size - 32, 32);
  } else if (size != 0) {
    std::memcpy(out, in, size);
  }
}

inline constexpr size_t kLongestShort = 32;

// The same for at most kLongestShort bytes, with no call, so that the caller need save no
// registers.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const void* from,
                                              size_t size) noexcept {
  const auto* in = static_cast<const std::byte*>(from);
  const auto copy_ends = [=](size_t part) __attribute__((always_inline)) {
    std::memcpy(to, in, part);
    std::memcpy(to + size - part, in + size - part, part);
  };
  if (size - 8 <= 8) [[likely]] {
    copy_ends(8);
  } else if (size >= 16) {
    copy_ends(16);
  } else if (size >= 4) {
    copy_ends(4);
  } else if (size >= 2) {
    copy_ends(2);
  } else if (size != 0) {
    *to = *in;
  }
}

inline iovec make_iov(const void* base, size_t size) noexcept {
  return {const_cast<void*>(base), size};
}

// The sum saturates, so that one that would wrap fails every size check.
inline size_t total_size(Iovs iovs) noexcept {
  size_t size = 0;
  for (const iovec& iov : iovs) {
    if (__builtin_add_overflow(size, iov.iov_len, &size)) return SIZE_MAX;
  }
  return size;
}

inline void gather(std::byte* to, Iovs from) noexcept {
  for (const iovec& iov : from) {
    copy_bytes(to, iov.iov_base, iov.iov_len);
    to += iov.iov_len;
  }
}

// Copies as much as fits.
inline void scatter(Iovs to, Bytes from) noexcept {
  for (const iovec& iov : to) {
    const size_t size = std::min(iov.iov_len, from.size());
    copy_bytes(iov.iov_base, from.data(), size);
    from = from.subspan(size);
  }
}

}  // namespace weft
