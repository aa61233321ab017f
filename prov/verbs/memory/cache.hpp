#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "core/buckets.hpp"
#include "prov/verbs/device.hpp"
#include "prov/verbs/memory/mappings.hpp"
#include "prov/verbs/memory/monitor.hpp"
#include "util/list.hpp"
#include "util/mutex.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::verbs {

// The registrations that the process keeps for reuse. There is one cache, because all domains
// share one limit on locked memory. Its mutex comes after every other lock of the provider.
class RegistrationCache {
 public:
  struct Shelf;
  struct ByStart;

  struct Entry : ListHook<>, ListHook<ByStart> {  // on the idle list while it has no users
    Range range;
    Handle<ibv_mr> region;
    Shelf* shelf = nullptr;  // null once it may not be used again; its last user then destroys it
    uint32_t users = 0;
  };

  // The entries of one protection domain that have the same rights. They do not overlap.
  struct Shelf : ListHook<> {
    const Device* device = nullptr;
    ibv_pd* pd = nullptr;
    int access = 0;
    std::map<uintptr_t, Entry*> by_end;
  };

  void set_bounds(size_t entries, size_t bytes) noexcept;

  // An entry that covers the range, until release(). Null if this memory is not cached.
  Entry* pin(Shelf& shelf, const Range& range);
  void release(Entry& entry) noexcept;
  void add_statistics(fi_weft_counters& counters) const noexcept;
  // No entry of the shelf may be in use.
  void clear(Shelf& shelf) noexcept;

  // ibv_reg_mr, after which it evicts and tries again if locked memory has run out.
  ibv_mr* register_memory(const Device& device, ibv_pd* pd, const Range& range,
                          int access) noexcept;
  // Lets go of pages that the application has freed.
  void tidy() noexcept {
    const Monitor* monitor = started_.load(std::memory_order_acquire);
    if (monitor != nullptr && monitor->has_news()) [[unlikely]] {
      tidy_now();
    }
  }

 private:
  // Addresses at even steps would crowd a few buckets.
  static uint64_t key_of(const Range& range) noexcept { return range.start * 0x5BD1E995 >> 20; }
  Entry* search(Shelf& shelf, const Range& range) noexcept;
  void tidy_now() noexcept;
  bool start_monitor();
  void apply_news() noexcept;
  Entry* add(Shelf& shelf, Range range);
  ibv_mr* register_locked(const Device& device, ibv_pd* pd, const Range& range,
                          int access) noexcept;
  bool make_room(size_t bytes) noexcept;
  void drop(Shelf& shelf, const Range& range) noexcept;
  void drop(Entry& entry) noexcept;

  Mutex mutex_;
  std::atomic<const Monitor*> started_{nullptr};
  std::unique_ptr<Monitor> monitor_;
  bool tried_monitor_ = false;
  size_t most_entries_ = 0;
  size_t most_bytes_ = 0;
  size_t entries_ = 0;
  size_t bytes_ = 0;
  uint64_t hits_ = 0;
  uint64_t misses_ = 0;
  List<Entry> idle_;  // the longest unused first
  List<Shelf> shelves_;
  Mappings mappings_;
  Buckets<Entry, ByStart> by_start_;  // saves the search for a buffer that is used as before
};

}  // namespace weft::verbs
