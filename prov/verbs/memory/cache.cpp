#include "prov/verbs/memory/cache.hpp"

#include <linux/mman.h>
#include <sys/syscall.h>

#include "core/job_report.hpp"
#include "core/log.hpp"
#include "prov/verbs/memory/page_faults.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs {
namespace {

// The cache that the fork handlers act on. This mutex comes before the cache's own.
constinit Mutex fork_mutex;
constinit RegistrationCache* cache_at_fork = nullptr;

// A registration that pins nothing outlives its memory, and the device would meet a bad buffer only
// in mid-transfer, which breaks the connection. So each use checks what pinning would have checked.
// That includes write access, which a NIC asks for even to read.
bool is_accessible(const CachePartition& partition, const Range& range) noexcept {
  return partition.device->paging != Paging::kOnDemand ||
         range.populate((partition.access & IBV_ACCESS_LOCAL_WRITE) != 0);
}

// A page that is new to the process is missing from the NIC's table too. The NIC would fetch it in
// mid-transfer, which drops packets, and on mlx5 sends a shared receive to the back of its queue.
[[gnu::noinline]] void prefetch(const CachePartition& partition, CacheEntry& entry,
                                const Range& range) noexcept {
  constexpr size_t kMostAtOnce = 1 << 30;
  const int64_t page_faults = count_page_faults();
  if (entry.page_faults == page_faults) return;
  if (range.covers(entry.range)) entry.page_faults = page_faults;
  const auto advice = (partition.access & IBV_ACCESS_LOCAL_WRITE) != 0
                          ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
                          : IBV_ADVISE_MR_ADVICE_PREFETCH;
  for (uintptr_t at = range.start; at < range.end; at += kMostAtOnce) {
    ibv_sge part{at, static_cast<uint32_t>(std::min(kMostAtOnce, range.end - at)),
                 entry.region->lkey};
    ibv_advise_mr(partition.pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &part, 1);
  }
}

// The same for soft0, where the check is a tenth of a transfer's time. A buffer that has passed it
// often is left to fail in the copy.
bool is_mapped(CacheEntry& entry, const Range& range) noexcept {
  constexpr uint32_t kCheckedHits = 32;
  if (entry.checked_hits == kCheckedHits) return true;
  ++entry.checked_hits;
  const Range pages = range.pages();
  return syscall(SYS_msync, pages.start, pages.size(), MS_ASYNC) == 0;  // it only looks for holes
}

constexpr Range kEverything{0, UINTPTR_MAX};

}  // namespace

RegistrationCache::RegistrationCache() {
  static std::once_flag installed;
  std::call_once(installed, [] { pthread_atfork(before_fork, after_fork, after_fork); });
  const std::lock_guard guard(fork_mutex);
  cache_at_fork = this;
}

RegistrationCache::~RegistrationCache() {
  sweeper_.reset();
  const std::lock_guard guard(fork_mutex);
  monitor_.stop();
  if (cache_at_fork == this) cache_at_fork = nullptr;
}

void RegistrationCache::set_bounds(size_t entries, size_t bytes) noexcept {
  const std::lock_guard guard(mutex_);
  max_entries_ = entries;
  max_bytes_ = bytes;
}

inline RegistrationCache::Entry* RegistrationCache::find(Partition& partition,
                                                         const Range& range) noexcept {
  Entry* entry = by_start_[key_of(range)].find([&](const Entry& known) {
    return known.partition == &partition && known.range.covers(range);
  });
  if (entry != nullptr) return entry;
  entry = partition.first_after(range.start);
  return entry != nullptr && entry->range.covers(range) ? entry : nullptr;
}

// This and release() are not inlined, so that scripts/bench can count a hit's instructions.
[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::pin(Partition& partition,
                                                                   const Range& range,
                                                                   OnMiss on_miss) {
  const bool valid = range.start < range.end && is_accessible(partition, range);
  {
    const std::lock_guard guard(mutex_);
    Entry* entry = valid ? find(partition, range) : nullptr;
    if (entry != nullptr && partition.pins_pages()) entry = revalidate(partition, range);
    if (entry != nullptr && partition.device->paging == Paging::kNone && !is_mapped(*entry, range))
      entry = nullptr;
    if (entry != nullptr) {
      if (partition.device->paging == Paging::kOnDemand) prefetch(partition, *entry, range);
      ++hits_;
      entry->last_use = now_;
      if (entry->users++ == 0) idle_.remove(*entry);
      return entry;
    }
    ++misses_;
    if (!valid || range.size() > max_bytes_ || max_entries_ == 0) return nullptr;
  }
  return add(partition, range, on_miss);
}

[[gnu::noinline]] void RegistrationCache::release(Entry& entry) noexcept {
  {
    const std::lock_guard guard(mutex_);
    entry.last_use = now_;
    if (--entry.users != 0) return;
    if (entry.partition != nullptr) return idle_.push_back(entry);
  }
  delete &entry;
}

// Returns the entry that covers the range, if the pages that it has pinned are still mapped there.
[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::revalidate(
    Partition& partition, const Range& range) noexcept {
  const Monitor::State state = monitor_.check(range.pages());
  apply_events();
  if (state == Monitor::State::kOther) evict(partition, range);
  Entry* entry = state == Monitor::State::kWatched ? find(partition, range) : nullptr;
  if (entry == nullptr) return nullptr;
  if (is_resident(range.pages()) && count_page_faults() == entry->page_faults) return entry;
  evict(*entry);
  return nullptr;
}

void RegistrationCache::add_statistics(fi_weft_counters& counters) const noexcept {
  counters.cache_hits = load_relaxed(hits_);
  counters.cache_misses = load_relaxed(misses_);
}

// The buffer is the caller's until this returns, so it may be pinned before it is watched. That
// order matters: the parts of a mapping that is split before its first page exists never merge.
[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::add(Partition& partition,
                                                                   const Range& range,
                                                                   OnMiss on_miss) {
  const Device& device = *partition.device;
  const bool keeps = !partition.pins_pages();
  if (!keeps && on_miss == OnMiss::kRegisterToKeep) {
    const std::lock_guard guard(mutex_);
    now_ = coarse_time();
    if (!is_reuse(partition, range)) return nullptr;
  }
  auto entry = std::make_unique<Entry>();
  entry->range = range;
  entry->region = {register_memory(device, partition.pd, range, partition.access),
                   {device.api.dereg_mr}};
  if (!entry->region) return nullptr;
  const std::lock_guard guard(mutex_);
  now_ = coarse_time();
  if (keeps ||
      ((on_miss == OnMiss::kRegisterToKeep || is_reuse(partition, range)) && prepare_watch(range)))
    retain(partition, *entry);
  if (!keeps && entry->partition == nullptr && on_miss == OnMiss::kRegisterToKeep)
    reuse_.pass_over(&partition, range, now_);
  return entry.release();
}

bool RegistrationCache::is_reuse(const Partition& partition, const Range& range) {
  return can_watch_ && reuse_.is_reuse(&partition, range, {now_, count_page_faults()});
}

// Events from before the buffer was mapped are applied now. Later, one would evict the new entry
// as unmapped, and leave its pages watched.
bool RegistrationCache::prepare_watch(const Range& range) {
  if (monitor_.running() && monitor_.check(range.pages()) == Monitor::State::kBusy) return false;
  apply_events();
  return start_watching();
}

// Caches the entry if it can. The entry takes in those that it overlaps, or buffers that overlap
// would keep evicting each other. Their memory is not the caller's, so it is watched first.
void RegistrationCache::retain(Partition& partition, Entry& entry) {
  Range merged = entry.range;
  partition.for_each_overlapping(entry.range, [&](Entry& other) {
    merged = {std::min(merged.start, other.range.start), std::max(merged.end, other.range.end)};
    evict(other);
  });
  // soft0 touches what it registers, and an unwatched entry's memory may be someone else's by now.
  if (merged.size() > max_bytes_ || partition.device->paging == Paging::kNone) {
    merged = entry.range;
  }
  if (!make_room(partition, merged.size())) return;
  if (partition.pins_pages()) {
    if (!watch(merged.pages())) return;
    entry.page_faults = count_page_faults();
  }
  if (!entry.range.covers(merged)) {
    ibv_mr* region =
        partition.device->api.reg_mr(partition.pd, merged.data(), merged.size(), partition.access);
    if (region == nullptr) {
      if (partition.pins_pages()) watched_.remove(merged.pages());
      return;
    }
    entry.region.reset(region);
    entry.range = merged;
  }
  insert(partition, entry);
}

void RegistrationCache::insert(Partition& partition, Entry& entry) {
  if (entries_ >= by_start_.count()) {
    by_start_.grow([](const Entry& known) { return key_of(known.range); });
  }
  partition.by_end[entry.range.end] = &entry;
  by_start_[key_of(entry.range)].push_back(entry);
  entry.partition = &partition;
  entry.last_use = now_;
  ++entries_;
  bytes_ += entry.range.size();
  if (!partition.pins_pages()) return;
  ++watched_entries_;
  if (!partition.linked()) watched_.partitions().push_back(partition);
}

bool RegistrationCache::make_room(const Partition& partition, size_t bytes) noexcept {
  while (entries_ >= max_entries_ || bytes_ + bytes > max_bytes_ ||
         (partition.pins_pages() && watched_entries_ >= kMaxWatched)) {
    if (idle_.empty()) return false;
    evict(idle_.front());
  }
  return true;
}

ibv_mr* RegistrationCache::register_memory(const Device& device, ibv_pd* pd, const Range& range,
                                           int access) noexcept {
  for (;;) {
    ibv_mr* region = device.api.reg_mr(pd, range.data(), range.size(), access);
    // Broadcom's driver says EIO when the NIC has no region left.
    if (region != nullptr || (errno != ENOMEM && errno != EIO)) return region;
    std::unique_lock guard(mutex_);
    if (idle_.empty()) {
      guard.unlock();
      errno = ENOMEM;  // the mutex may have changed it
      return nullptr;
    }
    const size_t target = bytes_ - std::min(bytes_, range.size());
    evict(idle_.front());
    while (!idle_.empty() && bytes_ > target) evict(idle_.front());
  }
}

bool RegistrationCache::evict_idle() noexcept {
  const std::lock_guard guard(mutex_);
  const bool any = !idle_.empty();
  while (!idle_.empty()) evict(idle_.front());
  return any;
}

void RegistrationCache::clear(Partition& partition) noexcept {
  const std::lock_guard guard(mutex_);
  apply_events();
  evict(partition, kEverything);
  if (partition.linked()) watched_.partitions().remove(partition);
}

void RegistrationCache::evict(Partition& partition, const Range& range,
                              const Range& unmapped) noexcept {
  partition.for_each_overlapping(range, [&](Entry& entry) { evict(entry, unmapped); });
}

void RegistrationCache::evict(Entry& entry, const Range& unmapped) noexcept {
  Partition& partition = *std::exchange(entry.partition, nullptr);
  partition.by_end.erase(entry.range.end);
  List<Entry, ByStart>::remove(entry);
  --entries_;
  bytes_ -= entry.range.size();
  if (partition.pins_pages()) {
    --watched_entries_;
    const Range pages = entry.range.pages();
    watched_.remove({pages.start, std::min(pages.end, unmapped.start)});
    watched_.remove({std::max(pages.start, unmapped.end), pages.end});
  }
  if (entry.users != 0) return;
  idle_.remove(entry);
  delete &entry;
}

// A process that reuses no buffer on a device that pins pages gets no thread.
bool RegistrationCache::start_watching() {
  last_watch_ = now_;
  if (monitor_.running()) return true;
  try {
    if (!sweeper_) sweeper_.emplace([this] { return sweep(); });
    monitor_.start();
  } catch (const std::system_error& error) {
    job_report::add_slow_path(
        "registrations that pin memory are not cached (%s): allow userfaultfd", error.what());
    can_watch_ = false;
    return false;
  }
  sweeper_->wake();
  return true;
}

void RegistrationCache::stop_watching() noexcept {
  for (Partition& partition : watched_.partitions()) evict(partition, kEverything);
  monitor_.stop();
  watched_.take_leak();
}

// An entry whose mapping was replaced with no event would pass for current once the new mapping is
// watched, so such entries go first.
bool RegistrationCache::watch(const Range& pages) noexcept {
  for (Partition& partition : watched_.partitions()) {
    partition.for_each_overlapping(pages, [&](Entry& entry) {
      const Range common{std::max(pages.start, entry.range.start),
                         std::min(pages.end, entry.range.end)};
      if (monitor_.check(common.pages()) != Monitor::State::kWatched) evict(entry);
    });
  }
  return watched_.add(pages);
}

void RegistrationCache::try_apply_events() noexcept {
  if (const std::unique_lock guard(mutex_, std::try_to_lock); guard) apply_events();
}

// Stopping the monitor is the one way to end a watch whose extent is unknown.
void RegistrationCache::apply_events() noexcept {
  using Kind = Monitor::Event::Kind;
  while (monitor_.has_events()) {
    const Monitor::Event event = monitor_.take_event();
    if (event.kind == Kind::kUnknown) return stop_watching();
    for (Partition& partition : watched_.partitions()) {
      evict(partition, event.range, event.kind == Kind::kUnmapped ? event.range : Range());
    }
  }
  if (watched_.take_leak()) stop_watching();
}

// Evicts the watched entries that are no longer reused. One that an open region still uses stays
// registered for that region. Returns whether there is more to sweep.
bool RegistrationCache::sweep() noexcept {
  const std::lock_guard guard(mutex_);
  now_ = coarse_time();
  apply_events();
  for (Partition& partition : watched_.partitions()) {
    partition.for_each_overlapping(kEverything, [&](Entry& entry) {
      if (now_ - entry.last_use >= kReuseInterval) evict(entry);
    });
  }
  if (watched_entries_ == 0 && now_ - last_watch_ >= kReuseInterval) stop_watching();
  return monitor_.running();
}

// Nothing is watched during a fork. In the child, a mapping that watching had split would stay in
// parts, and an inherited userfaultfd would leave the parent's munmap waiting for a reader.
void RegistrationCache::before_fork() noexcept {
  fork_mutex.lock();
  if (cache_at_fork == nullptr) return;
  cache_at_fork->mutex_.lock();
  cache_at_fork->apply_events();
  cache_at_fork->stop_watching();
}

void RegistrationCache::after_fork() noexcept {
  if (cache_at_fork != nullptr) cache_at_fork->mutex_.unlock();
  fork_mutex.unlock();
}

}  // namespace weft::verbs
