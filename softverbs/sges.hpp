#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "softverbs/keys.hpp"
#include "util/bytes.hpp"

namespace weft::softverbs {

using Sges = std::span<const ibv_sge>;

inline Sges sges_of(const ibv_send_wr& wr) noexcept {
  return {wr.sg_list, static_cast<size_t>(wr.num_sge)};
}

// Inline data is named by its own address. All else is found through its key, in `node`.
inline constexpr NodeSegment* kInline = nullptr;

inline NodeSegment* keys_for(const ibv_send_wr& wr, NodeSegment& node) noexcept {
  return (wr.send_flags & IBV_SEND_INLINE) != 0 ? kInline : &node;
}

inline std::byte* memory_of(NodeSegment* node, const ibv_sge& sge) noexcept {
  return reinterpret_cast<std::byte*>(sge.addr + (node != kInline ? shift_of(*node, sge.lkey) : 0));
}

inline uint64_t total_length(Sges sges) noexcept {
  uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

inline bool keys_allow(NodeSegment& node, uint32_t pd, Sges sges, uint32_t access) noexcept {
  for (const ibv_sge& sge : sges) {
    if (!key_allows(node, pd, sge, access)) return false;
  }
  return true;
}

// Calls visit(memory, bytes done so far, size) for the pieces of a range within the elements.
template <class Fn>
void for_each_piece(NodeSegment* node, Sges sges, size_t offset, size_t length, Fn visit) noexcept {
  size_t done = 0;
  for (const ibv_sge& sge : sges) {
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const size_t size = std::min(sge.length - offset, length - done);
    visit(memory_of(node, sge) + offset, done, size);
    done += size;
    offset = 0;
  }
}

inline void read_sges(NodeSegment* node, Sges from, size_t offset, std::byte* to,
                      size_t length) noexcept {
  for_each_piece(node, from, offset, length,
                 [to](const std::byte* memory, size_t done, size_t size) {
                   copy_bytes(to + done, memory, size);
                 });
}

inline void write_sges(NodeSegment* node, Sges to, size_t offset, const std::byte* from,
                       size_t length) noexcept {
  for_each_piece(node, to, offset, length, [from](std::byte* memory, size_t done, size_t size) {
    copy_bytes(memory, from + done, size);
  });
}

}  // namespace weft::softverbs
