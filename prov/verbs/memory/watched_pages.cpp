#include "prov/verbs/memory/watched_pages.hpp"

namespace weft::verbs {

// One page is tried first. A hugetlb mapping refuses that, and would never merge once it was split.
bool WatchedPages::add(const Range& pages) noexcept {
  Range watched;
  for (const Range& part : {Range{pages.start, pages.start + page_size()}, pages}) {
    if (!monitor_.watch(part)) break;
    watched = part;
    if (monitor_.check(part) != Monitor::State::kWatched) break;
    if (part.covers(pages)) return true;
  }
  remove(watched);
  return false;
}

void WatchedPages::remove(Range pages) noexcept {
  while (pages.start < pages.end) {
    const Range held = next_held(pages.start);
    if (const Range gap{pages.start, std::min(held.start, pages.end)}; gap.start < gap.end) {
      // When mremap grows a watched mapping in place, the watch grows with it, with no event.
      const Range across_end{gap.end - page_size(), gap.end + page_size()};
      const bool has_grown =
          gap.end != held.start && monitor_.check(across_end) == Monitor::State::kWatched;
      if (!monitor_.unwatch(gap) || has_grown) leaked_ = true;
      if (gap.end != held.start) rejoin(gap.end);
    }
    pages.start = held.end;
  }
}

// Linux 6.12 joins a mapping to an untouched one above it only when the upper one changes.
void WatchedPages::rejoin(uintptr_t boundary) noexcept {
  const Range above{boundary, boundary + page_size()};
  if (monitor_.watch(above) && !monitor_.unwatch(above)) leaked_ = true;
}

// The pages of the first entry that reaches `page` or lies beyond it.
Range WatchedPages::next_held(uintptr_t page) noexcept {
  Range first{UINTPTR_MAX, UINTPTR_MAX};
  for (const CachePartition& partition : partitions_) {
    const CacheEntry* next = partition.first_after(page);
    if (next != nullptr && next->range.start < first.start) first = next->range.pages();
  }
  return first;
}

}  // namespace weft::verbs
