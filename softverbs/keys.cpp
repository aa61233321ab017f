#include "softverbs/keys.hpp"

#include "softverbs/log.hpp"
#include "util/fd.hpp"

namespace weft::softverbs {

uint32_t KeyTable::grant(uint32_t pd, const Extent& extent, uint32_t access) {
  constexpr uint32_t kGenerationMask = (1U << kKeyGenerationBits) - 1;
  // A window runs through the lowest 8 bits by itself, so its successor differs above them too.
  constexpr uint32_t kStep = 0x101;
  uint32_t key = 0;
  if (revoked_.empty()) {
    if (next_index_ == capacity_) {
      if (capacity_ < kMaxKeys)
        warn("the file size limit (ulimit -f) allows only %u memory regions", capacity_ - 1);
      throw_errno(ENOMEM, "the key table");
    }
    if (revoked_.capacity() < next_index_) revoked_.reserve(size_t{2} * next_index_);
    key = next_index_++ << kKeyGenerationBits;
  } else {
    key = (revoked_.back() & ~kGenerationMask) | ((revoked_.back() + kStep) & kGenerationMask);
    revoked_.pop_back();
  }
  publish_key(node_, pd, {extent.iova, extent.length, key},
              reinterpret_cast<uintptr_t>(extent.memory) - extent.iova, access);
  return key;
}

bool KeyTable::revoke(uint32_t key) noexcept {
  KeyEntry& entry = entry_of(node_, key);
  entry.key = 0;
  revoked_.push_back(key);  // into room that grant() reserved
  return entry.copiers != 0;
}

}  // namespace weft::softverbs
