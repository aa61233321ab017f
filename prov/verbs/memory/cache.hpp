#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "core/buckets.hpp"
#include "prov/verbs/memory/reuse.hpp"
#include "prov/verbs/memory/sweeper.hpp"
#include "prov/verbs/memory/watched_pages.hpp"
#include "util/mutex.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::verbs {

// The registrations that the process keeps for reuse. There is one cache, because all domains
// share one limit on locked memory. Its mutex comes after every other lock of the provider.
//
// A registration that pins no pages follows the address space, so it is kept with no further care.
// One that pins them is right only while they stay mapped, so its pages are watched. The kernel
// makes watched pages a mapping of their own, which the application can notice. Pages are therefore
// watched only while their buffer is being reused, and exactly as long as an entry holds them.
class RegistrationCache {
 public:
  using Entry = CacheEntry;
  using Partition = CachePartition;

  enum class OnMiss : uint8_t {
    kRegister,
    kRegisterToKeep,  // only if the registration is likely to be used again
  };

  RegistrationCache();
  ~RegistrationCache();

  void set_bounds(size_t entries, size_t bytes) noexcept;

  // An entry that covers the range, until release(). Null if the range exceeds the cache's bounds,
  // or cannot be registered.
  Entry* pin(Partition& partition, const Range& range, OnMiss on_miss);
  void release(Entry& entry) noexcept;
  void add_statistics(fi_weft_counters& counters) const noexcept;
  // No entry of the partition may be in use.
  void clear(Partition& partition) noexcept;

  // ibv_reg_mr, after which it evicts and tries again if locked memory has run out.
  ibv_mr* register_memory(const Device& device, ibv_pd* pd, const Range& range,
                          int access) noexcept;
  // The same for a call that makes a queue, and throws if it cannot.
  template <class Fn>
  auto making_room(Fn create) {
    try {
      return create();
    } catch (const std::system_error& error) {
      if (error.code().value() != ENOMEM || !evict_idle()) throw;
    }
    return create();
  }

  // Unpins pages that the application has freed, without waiting for the sweeper.
  void tidy() noexcept {
    if (monitor_.has_events()) [[unlikely]] {
      try_apply_events();
    }
  }

 private:
  // Each watched entry can add two mappings, and the kernel allows a process 65,530 by default.
  static constexpr size_t kMaxWatched = 4096;

  // The address is mixed, because evenly spaced buffers would otherwise share a few buckets.
  static uint64_t key_of(const Range& range) noexcept { return range.start * 0x5BD1E995 >> 20; }
  Entry* find(Partition& partition, const Range& range) noexcept;
  Entry* revalidate(Partition& partition, const Range& range) noexcept;
  Entry* add(Partition& partition, const Range& range, OnMiss on_miss);
  bool is_reuse(const Partition& partition, const Range& range);
  bool prepare_watch(const Range& range);
  // Returns whether there were any.
  bool evict_idle() noexcept;
  void retain(Partition& partition, Entry& entry);
  void insert(Partition& partition, Entry& entry);
  bool make_room(const Partition& partition, size_t bytes) noexcept;
  // `unmapped` names pages that the kernel has already stopped watching.
  void evict(Partition& partition, const Range& range, const Range& unmapped = {}) noexcept;
  void evict(Entry& entry, const Range& unmapped = {}) noexcept;

  bool start_watching();
  void stop_watching() noexcept;
  bool watch(const Range& pages) noexcept;
  void try_apply_events() noexcept;
  void apply_events() noexcept;
  bool sweep() noexcept;
  static void before_fork() noexcept;
  static void after_fork() noexcept;

  Mutex mutex_;
  size_t max_entries_ = 0;
  size_t max_bytes_ = 0;
  size_t entries_ = 0;
  size_t watched_entries_ = 0;
  size_t bytes_ = 0;
  uint64_t hits_ = 0;
  uint64_t misses_ = 0;
  List<Entry> idle_;                  // the longest unused first
  Buckets<Entry, ByStart> by_start_;  // finds a buffer by its start, with no tree search

  ReuseFilter reuse_;
  std::chrono::nanoseconds now_{};  // as of the last miss or sweep, so a hit reads no clock
  std::chrono::nanoseconds last_watch_{};
  bool can_watch_ = true;
  Monitor monitor_;
  WatchedPages watched_{monitor_};
  std::optional<Sweeper> sweeper_;  // last, as its thread uses all of the above
};

}  // namespace weft::verbs
