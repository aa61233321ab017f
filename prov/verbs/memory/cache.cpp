#include "prov/verbs/memory/cache.hpp"

#include "util/uninstrumented.hpp"

namespace weft::verbs {

void RegistrationCache::set_bounds(size_t entries, size_t bytes) noexcept {
  const std::lock_guard guard(mutex_);
  most_entries_ = entries;
  most_bytes_ = bytes;
}

// A process that never registers anything through the cache gets no thread.
[[gnu::noinline]] bool RegistrationCache::start_monitor() {
  if (most_entries_ == 0 || std::exchange(tried_monitor_, true)) return false;
  monitor_ = Monitor::start();
  started_ = monitor_.get();
  return monitor_ != nullptr;
}

// This and release() are not inlined, so that scripts/bench can count a hit's instructions.
[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::pin(Shelf& shelf,
                                                                   const Range& range) {
  const std::lock_guard guard(mutex_);
  if (!monitor_ && !start_monitor()) return ++misses_, nullptr;
  // soft0 pins no pages and copies by address, so its registrations cannot be stale.
  const bool current =
      shelf.device->host_only ? monitor_->catch_up_roughly() : monitor_->catch_up();
  if (!current) return ++misses_, nullptr;
  if (monitor_->has_news()) apply_news();
  Entry* entry = by_start_[key_of(range)].find(
      [&](const Entry& known) { return known.shelf == &shelf && known.range.covers(range); });
  if (entry == nullptr && (entry = search(shelf, range)) == nullptr) return add(shelf, range);
  ++hits_;
  if (entry->users++ == 0) idle_.remove(*entry);
  return entry;
}

[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::search(Shelf& shelf,
                                                                      const Range& range) noexcept {
  const auto found = shelf.by_end.upper_bound(range.start);
  return found != shelf.by_end.end() && found->second->range.covers(range) ? found->second
                                                                           : nullptr;
}

[[gnu::noinline]] void RegistrationCache::release(Entry& entry) noexcept {
  const std::lock_guard guard(mutex_);
  if (--entry.users != 0) return;
  entry.shelf != nullptr ? idle_.push_back(entry) : delete &entry;
}

void RegistrationCache::add_statistics(fi_weft_counters& counters) const noexcept {
  counters.cache_hits = load_relaxed(hits_);
  counters.cache_misses = load_relaxed(misses_);
}

// It takes in the entries that it overlaps, or buffers that overlap would keep evicting each other.
// Watching comes first, so that no change falls between the two.
[[gnu::noinline]] RegistrationCache::Entry* RegistrationCache::add(Shelf& shelf, Range range) {
  ++misses_;
  if (range.end < range.start || range.size() > most_bytes_ || most_entries_ == 0) return nullptr;
  const Range run = mappings_.run_around(range);
  if (run.size() == 0 || !monitor_->watch(run)) return nullptr;
  Range merged = range;
  for (auto next = shelf.by_end.upper_bound(range.start);
       next != shelf.by_end.end() && next->second->range.overlaps(range); ++next) {
    merged = {std::min(merged.start, next->second->range.start), std::max(merged.end, next->first)};
  }
  if (merged.size() <= most_bytes_ && run.covers(merged)) range = merged;
  drop(shelf, range);
  if (!make_room(range.size())) return nullptr;

  if (entries_ >= by_start_.count())
    by_start_.grow([](const Entry& known) { return key_of(known.range); });
  auto entry = std::make_unique<Entry>();
  entry->region = {register_locked(*shelf.device, shelf.pd, range, shelf.access),
                   {shelf.device->api.dereg_mr}};
  if (!entry->region) return nullptr;
  shelf.by_end[range.end] = entry.get();
  if (!shelf.linked()) shelves_.push_back(shelf);
  entry->range = range;
  entry->shelf = &shelf;
  entry->users = 1;
  by_start_[key_of(range)].push_back(*entry);
  ++entries_;
  bytes_ += range.size();
  return entry.release();
}

bool RegistrationCache::make_room(size_t bytes) noexcept {
  while (entries_ >= most_entries_ || bytes_ + bytes > most_bytes_) {
    if (idle_.empty()) return false;
    drop(idle_.front());
  }
  return true;
}

ibv_mr* RegistrationCache::register_memory(const Device& device, ibv_pd* pd, const Range& range,
                                           int access) noexcept {
  ibv_mr* region =
      device.api.reg_mr(pd, reinterpret_cast<void*>(range.start), range.size(), access);
  if (region != nullptr || errno != ENOMEM) return region;
  const std::lock_guard guard(mutex_);
  errno = ENOMEM;  // waiting for the mutex may have changed it
  return idle_.empty() ? nullptr : register_locked(device, pd, range, access);
}

ibv_mr* RegistrationCache::register_locked(const Device& device, ibv_pd* pd, const Range& range,
                                           int access) noexcept {
  for (;;) {
    ibv_mr* region =
        device.api.reg_mr(pd, reinterpret_cast<void*>(range.start), range.size(), access);
    if (region != nullptr || errno != ENOMEM || idle_.empty()) return region;
    const size_t target = bytes_ - std::min(bytes_, range.size());
    while (!idle_.empty() && bytes_ > target) drop(idle_.front());
  }
}

void RegistrationCache::clear(Shelf& shelf) noexcept {
  const std::lock_guard guard(mutex_);
  if (!shelf.linked()) return;
  drop(shelf, {0, UINTPTR_MAX});
  shelves_.remove(shelf);
}

void RegistrationCache::tidy_now() noexcept {
  if (const std::unique_lock guard(mutex_, std::try_to_lock); guard) apply_news();
}

[[gnu::noinline]] void RegistrationCache::apply_news() noexcept {
  while (monitor_->has_news()) {
    const Monitor::Change change = monitor_->take_news();
    if (change.unmapped) mappings_.forget(change.range);
    for (Shelf& shelf : shelves_) drop(shelf, change.range);
  }
}

void RegistrationCache::drop(Shelf& shelf, const Range& range) noexcept {
  auto next = shelf.by_end.upper_bound(range.start);
  while (next != shelf.by_end.end() && next->second->range.overlaps(range)) drop(*(next++)->second);
}

void RegistrationCache::drop(Entry& entry) noexcept {
  std::exchange(entry.shelf, nullptr)->by_end.erase(entry.range.end);
  List<Entry, ByStart>::remove(entry);
  --entries_;
  bytes_ -= entry.range.size();
  if (entry.users != 0) return;
  idle_.remove(entry);
  delete &entry;
}

}  // namespace weft::verbs
