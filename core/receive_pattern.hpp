#pragma once

#include "core/context.hpp"

namespace weft {

// Whether a receive for `tag`, `ignore` and `source` (null for any) takes a message.
inline bool accepts(const Context& receive, const void* source, uint64_t tag) noexcept {
  return ((receive.tag ^ tag) & ~receive.ignore) == 0 &&
         (receive.source == nullptr || receive.source == source);
}

// What a receive compares: some bits of the tag, and perhaps the source. MPI libraries ignore a few
// protocol bits in every receive, so matching hashes by pattern and not by exact tag.
struct ReceivePattern {
  static ReceivePattern of(const void* source, uint64_t ignore) noexcept {
    return {~ignore, source != nullptr ? uint64_t{0x10001} : 0};
  }
  static ReceivePattern of(const Context& receive) noexcept {
    return of(receive.source, receive.ignore);
  }

  // A receive of this pattern has the same key as every message that it accepts.
  uint64_t key(const void* source, uint64_t tag) const noexcept {
    return (tag & tag_bits) + reinterpret_cast<uintptr_t>(source) * source_weight;
  }

  // Whether `other` compares all that this does, so that these keys serve its receives too.
  bool is_part_of(const ReceivePattern& other) const noexcept {
    return (tag_bits & ~other.tag_bits) == 0 && source_weight <= other.source_weight;
  }

  bool operator==(const ReceivePattern&) const = default;

  uint64_t tag_bits;
  uint64_t source_weight;  // zero if any source will do
};

// How many patterns a queue hashes at once. Each one adds to the cost of every message, so receives
// of any further pattern are matched by searching a list.
inline constexpr uint8_t kMostPatterns = 32;

}  // namespace weft
