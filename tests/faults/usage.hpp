#pragma once

#include <cstddef>
#include <ostream>

#include "tests/faults/process.hpp"

namespace weft::faults {

// What the calling process holds, apart from its heap.
struct Usage {
  static Usage now();
  bool operator==(const Usage&) const = default;

  size_t descriptors = 0;
  size_t threads = 0;
  size_t shared_mappings = 0;  // soft0's segments, or a NIC's queues
  size_t pinned_kilobytes = 0;
};

std::ostream& operator<<(std::ostream& out, const Usage& usage);

// Measures until it is `wanted`, or for a while: the kernel lists a thread a little after its join.
Usage settled(const Usage& wanted, const std::function<Usage()>& measure = Usage::now);

// Bytes that are allocated. Without a sanitizer these include malloc's headers, and its caches.
ptrdiff_t heap_bytes();
// How far heap_bytes() may move while nothing has been lost.
ptrdiff_t heap_noise();

inline ptrdiff_t heap_of(Process& process) {
  return process.call([](Resident& /*resident*/) { return heap_bytes(); });
}
inline Usage usage_of(Process& process) {
  return process.call([](Resident& /*resident*/) { return Usage::now(); });
}

}  // namespace weft::faults
