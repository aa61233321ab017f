#pragma once

#include <chrono>
#include <map>

#include "prov/verbs/device.hpp"
#include "prov/verbs/memory/range.hpp"
#include "util/list.hpp"

namespace weft::verbs {

struct CachePartition;
struct ByStart;

struct CacheEntry : ListHook<>, ListHook<ByStart> {  // on the idle list while it has no users
  Range range;
  Handle<ibv_mr> region;
  CachePartition* partition = nullptr;  // null if it is not cached; its last user then destroys it
  uint32_t users = 1;
  uint32_t checked_hits = 0;
  std::chrono::nanoseconds last_use{};
  int64_t page_faults = 0;  // the process's count when the pages were pinned
};

// The cached registrations of one protection domain that have the same rights. They do not overlap.
struct CachePartition : ListHook<> {
  bool pins_pages() const noexcept { return device->paging == Paging::kPinned; }

  // The first entry that ends after the address, or null.
  CacheEntry* first_after(uintptr_t address) const noexcept {
    const auto found = by_end.upper_bound(address);
    return found != by_end.end() ? found->second : nullptr;
  }

  // `visit` may evict the entry that it is given.
  template <class Visit>
  void for_each_overlapping(const Range& range, Visit visit) {
    auto next = by_end.upper_bound(range.start);
    while (next != by_end.end() && next->second->range.overlaps(range)) visit(*(next++)->second);
  }

  const Device* device = nullptr;
  ibv_pd* pd = nullptr;
  int access = 0;
  std::map<uintptr_t, CacheEntry*> by_end;
};

}  // namespace weft::verbs
