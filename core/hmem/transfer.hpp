#pragma once

#include "core/context.hpp"

namespace weft::hmem {

// Gives `found` those buffers of a call that are device memory, and if there are any, points the
// transfer at it. Throws for a bad one.
inline void find_buffers(Memory& memory, Means means, Transfer& transfer, const Access* access,
                         std::unique_ptr<Buffers>& found) {
  if (memory.ignores_descriptors()) transfer.descriptors = nullptr;
  if ((transfer.flags & (FI_PEEK | FI_DISCARD)) != 0) return;
  Buffers::collect(found, memory, means, transfer.iovs, transfer.descriptors);
  if (access != nullptr) {
    Buffers::collect(found, memory, means, access->compare.all(), access->compare_descriptors);
    Buffers::collect(found, memory, means, access->result.all(), access->result_descriptors);
  }
  if (found) transfer.device = &found;
}

}  // namespace weft::hmem
