#pragma once

#include <mutex>
#include <unordered_map>

#include "core/access.hpp"
#include "core/counter_values.hpp"
#include "core/hmem/region.hpp"
#include "util/genlock.hpp"
#include "util/status.hpp"

namespace weft {

// The memory of a domain that peers may reach through its CPU, by key. A region is used only under
// the lock, so one that has been removed is never touched again.
class Regions {
 public:
  struct Region {
    std::byte* data;
    uint64_t address;  // the address that peers use for its first byte
    uint64_t size;
    uint64_t rights;                 // FI_REMOTE_READ and FI_REMOTE_WRITE
    hmem::Region* device = nullptr;  // if that is where `data` is
    CounterValues* writes = nullptr;
  };

  explicit Regions(LockKind lock) noexcept : lock_(lock) {}

  // Returns false if the key is taken.
  bool add(uint64_t key, const Region& region);
  void remove(uint64_t key) noexcept;
  void count_writes_in(uint64_t key, CounterValues& counter) noexcept;

  // Calls `use` with the segment's first byte and the region's `device`, if one region covers it
  // and grants the rights.
  template <class Fn>
  Status reach(const Segment& segment, uint64_t rights, Fn use) {
    const std::lock_guard guard(lock_);
    const Region* region = find(segment.key);
    if (region == nullptr || (rights & ~region->rights) != 0) return Status::kNoAccess;
    const uint64_t offset = segment.address - region->address;
    if (segment.address < region->address || offset > region->size ||
        segment.length > region->size - offset) {
      return Status::kNoAccess;
    }
    use(reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(region->data) + offset),
        region->device);
    return Status::kOk;
  }

  // One operation has written to these regions. Each of their counters counts it once.
  void count_write(const SmallVector<uint64_t>& keys) noexcept;

 private:
  Region* find(uint64_t key) noexcept;

  Genlock lock_;
  std::unordered_map<uint64_t, Region> by_key_;
};

}  // namespace weft
