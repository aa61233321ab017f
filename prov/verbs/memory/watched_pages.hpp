#pragma once

#include "prov/verbs/memory/monitor.hpp"
#include "prov/verbs/memory/partition.hpp"

namespace weft::verbs {

// Keeps the monitor's watch on exactly the pages that cached entries pin. Entries share pages: with
// their neighbours at either end, and with the entries of other partitions.
class WatchedPages {
 public:
  explicit WatchedPages(const Monitor& monitor) noexcept : monitor_(monitor) {}

  // The partitions whose entries pin pages.
  List<CachePartition>& partitions() noexcept { return partitions_; }

  // Succeeds only for one private anonymous mapping: a file's pages can be replaced with no event.
  bool add(const Range& pages) noexcept;
  // Leaves out the pages that entries still hold.
  void remove(Range pages) noexcept;
  // Whether, since the last call, pages that no entry holds may have stayed watched.
  bool take_leak() noexcept { return std::exchange(leaked_, false); }

 private:
  void rejoin(uintptr_t boundary) noexcept;
  Range next_held(uintptr_t page) noexcept;

  const Monitor& monitor_;
  List<CachePartition> partitions_;
  bool leaked_ = false;
};

}  // namespace weft::verbs
