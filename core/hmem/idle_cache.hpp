#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace weft::hmem {

// Keeps objects while they are being used. Each holds on to device memory that its owner may have
// freed, so none stays for long. Any thread may call it, and nothing is destroyed under its lock.
template <class Key, class T>
class IdleCache {
 public:
  using Clock = std::chrono::steady_clock;

  // Null unless there is one that `fits`.
  template <class Predicate>
  std::shared_ptr<T> find(const Key& key, Predicate fits) {
    const std::lock_guard guard(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end() || !fits(*found->second.object)) return nullptr;
    found->second.used = Clock::now();
    return found->second.object;
  }

  // It takes the place of any other with its key.
  void add(const Key& key, std::shared_ptr<T> object) {
    const std::lock_guard guard(mutex_);
    if (entries_.size() == kMostEntries && !entries_.contains(key)) return;
    Entry& entry = entries_[key];
    entry.object.swap(object);
    entry.used = Clock::now();
  }

  void erase(const Key& key) {
    typename decltype(entries_)::node_type dropped;
    const std::lock_guard guard(mutex_);
    dropped = entries_.extract(key);
  }

  // Drops what has been idle for so long, and returns whether anything is left.
  bool sweep(Clock::duration idle) {
    std::vector<std::shared_ptr<T>> dropped;
    const std::lock_guard guard(mutex_);
    dropped.reserve(entries_.size());
    for (auto next = entries_.begin(); next != entries_.end();) {
      const bool stays = Clock::now() - next->second.used < idle;
      if (!stays) dropped.push_back(std::move(next->second.object));
      next = stays ? std::next(next) : entries_.erase(next);
    }
    return !entries_.empty();
  }

 private:
  static constexpr size_t kMostEntries = 256;  // each may hold a file descriptor

  struct Entry {
    std::shared_ptr<T> object;
    Clock::time_point used;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace weft::hmem
