#include "prov/shm/key_table.hpp"

namespace weft::shm {
namespace {

bool covers(const Segment& region, const Segment& part) noexcept {
  const uint64_t offset = part.address - region.address;
  return offset <= region.length && part.length <= region.length - offset;
}

}  // namespace

bool Keys::allows(const Segment& segment, uint64_t rights) const noexcept {
  const KeyEntry& entry = entry_of(segment.key);
  return is_alive(segment.key) && (rights & ~entry.rights) == 0 &&
         covers({entry.address, entry.length}, segment);
}

// The bits above an entry's number count its uses, from 1.
uint64_t KeyTable::grant(uint32_t device_key, const iovec& memory, uint64_t rights) {
  const std::lock_guard guard(mutex_);
  if (free_.empty()) {
    const size_t used = regions_.size();
    if (used == capacity()) return kUnlisted | device_key;
    if (free_.capacity() <= used) free_.reserve(2 * used + 1);
    regions_.emplace_back();
    free_.push_back(static_cast<uint32_t>(kMost + used));
  }
  const uint64_t key = uint64_t{free_.back()} << 32 | device_key;
  free_.pop_back();
  const auto address = reinterpret_cast<uintptr_t>(memory.iov_base);
  regions_[(key >> 32) % kMost] = {{address, memory.iov_len, key}, rights};
  KeyEntry& entry = entry_of(key);
  entry.address = address;
  entry.length = memory.iov_len;
  entry.rights = rights;
  entry.key = key;
  return key;
}

void KeyTable::revoke(uint64_t key) noexcept {
  if (is_unlisted(key)) return;
  const std::lock_guard guard(mutex_);
  entry_of(key).key = 0;
  for (User& user : users_) user.finish_with(key);
  const auto name = static_cast<uint32_t>(key >> 32);
  regions_[name % kMost] = {};
  const bool last_use = name / kMost + 1 == UINT32_MAX / kMost;
  free_.push_back(kMost + (last_use ? name % kMost : name));  // into room that grant() reserved
}

std::byte* KeyTable::reach(const Segment& segment, uint64_t rights) const noexcept {
  const size_t index = (segment.key >> 32) % kMost;
  if (index >= regions_.size()) return nullptr;
  const Region& region = regions_[index];
  const bool allowed = region.memory.key == segment.key && (rights & ~region.rights) == 0 &&
                       covers(region.memory, segment);
  return allowed ? reinterpret_cast<std::byte*>(segment.address) : nullptr;
}

}  // namespace weft::shm
