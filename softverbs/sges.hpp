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

inline std::byte* memory_of(const ibv_sge& sge) noexcept {
  return reinterpret_cast<std::byte*>(sge.addr);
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
void for_each_piece(Sges sges, size_t offset, size_t length, Fn visit) noexcept {
  size_t done = 0;
  for (const ibv_sge& sge : sges) {
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const size_t size = std::min(sge.length - offset, length - done);
    visit(memory_of(sge) + offset, done, size);
    done += size;
    offset = 0;
  }
}

inline void read_sges(Sges from, size_t offset, std::byte* to, size_t length) noexcept {
  for_each_piece(from, offset, length, [to](const std::byte* memory, size_t done, size_t size) {
    copy_bytes(to + done, memory, size);
  });
}

inline void write_sges(Sges to, size_t offset, const std::byte* from, size_t length) noexcept {
  for_each_piece(to, offset, length, [from](std::byte* memory, size_t done, size_t size) {
    copy_bytes(memory, from + done, size);
  });
}

}  // namespace weft::softverbs
