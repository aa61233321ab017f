#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "softverbs/layout.hpp"

namespace weft::softverbs {

inline KeyEntry& entry_of(NodeSegment& node, uint32_t key) noexcept {
  return node.keys[key >> kKeyGenerationBits];
}

inline uint64_t shift_of(NodeSegment& node, uint32_t key) noexcept {
  return entry_of(node, key).shift.load(std::memory_order_relaxed);
}

constexpr uint32_t window_owner(uint32_t qp_number) noexcept { return 1U << 31 | qp_number; }

inline void publish_key(NodeSegment& node, uint32_t pd, const RemoteRange& range, uint64_t shift,
                        uint32_t access) noexcept {
  KeyEntry& entry = entry_of(node, range.key);
  entry.shift.store(shift, std::memory_order_relaxed);
  entry.pd.store(pd, std::memory_order_relaxed);
  entry.access.store(access, std::memory_order_relaxed);
  entry.address.store(range.address, std::memory_order_relaxed);
  entry.length.store(range.length, std::memory_order_relaxed);
  entry.key.store(range.key, std::memory_order_release);
}

// Whether a live key of this protection domain covers the range with all the rights in `access`.
[[gnu::always_inline]] inline bool key_allows(NodeSegment& node, uint32_t pd,
                                              const RemoteRange& range, uint32_t access) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const KeyEntry& entry = entry_of(node, range.key);
  if (entry.key.load() != range.key || entry.pd.load(kRelaxed) != pd || range.key == 0) {
    return false;
  }
  const uint64_t offset = range.address - entry.address.load(kRelaxed);
  const uint64_t length = entry.length.load(kRelaxed);
  return (entry.access.load(kRelaxed) & access) == access && offset <= length &&
         range.length <= length - offset;
}

// An empty element touches no memory, so its key is not checked.
[[gnu::always_inline]] inline bool key_allows(NodeSegment& node, uint32_t pd, const ibv_sge& sge,
                                              uint32_t access) noexcept {
  return sge.length == 0 ||
         key_allows(node, pd, RemoteRange{sge.addr, sge.length, sge.lkey}, access);
}

// The bytes that a key covers.
struct Extent {
  const void* memory;
  size_t length;
  uint64_t iova;
};

// Hands out the entries of this process's key table. Under the device's mutex.
class KeyTable {
 public:
  KeyTable(NodeSegment& node, uint32_t capacity) noexcept : node_(node), capacity_(capacity) {}

  uint32_t grant(uint32_t pd, const Extent& extent, uint32_t access);
  // Stops new uses. Returns whether a peer may still be copying through the key.
  bool revoke(uint32_t key) noexcept;

 private:
  NodeSegment& node_;
  uint32_t capacity_;
  std::vector<uint32_t> revoked_;
  uint32_t next_index_ = 1;  // so that no key is zero
};

}  // namespace weft::softverbs
