#pragma once

#include "core/buckets.hpp"
#include "util/pool.hpp"

namespace weft {

// A hash table of objects that have no list hook to spare for it. It costs about 80 bytes for each,
// and allocates only when it holds more than ever before.
template <class T>
class alignas(kCacheLine) HashIndex {
 public:
  // Changes nothing if it throws.
  void add(uint64_t key, T& item) {
    make_room(by_key_, [](const Entry& entry) { return mix(entry.key); });
    make_room(by_item_, [](const Entry& entry) { return key_of_item(entry.item); });
    Entry& entry = entries_.take();
    entry.key = key;
    entry.item = &item;
    by_key_[mix(key)].push_back(entry);
    by_item_[key_of_item(&item)].push_back(entry);
    ++size_;
  }

  void remove(const T& item) noexcept {
    Entry* entry =
        by_item_[key_of_item(&item)].find([&](const Entry& known) { return known.item == &item; });
    WEFT_ASSERT(entry != nullptr, "removed an item that is not in the index");
    List<Entry, ByKey>::remove(*entry);
    List<Entry, ByItem>::remove(*entry);
    entries_.give(*entry);
    --size_;
  }

  // Of the items with this key that match, returns the one that was added first, or null.
  template <class Predicate>
  T* find(uint64_t key, Predicate matches) noexcept {
    const Entry* entry = by_key_[mix(key)].find(
        [&](const Entry& known) { return known.key == key && matches(*known.item); });
    return entry != nullptr ? entry->item : nullptr;
  }

 private:
  struct ByKey;
  struct ByItem;
  struct Entry : ListHook<ByKey>, ListHook<ByItem> {
    uint64_t key;
    T* item;
  };

  // Keys are often the addresses of an array's elements, and at some strides the one multiplication
  // in Buckets would crowd those into a few lists.
  static uint64_t mix(uint64_t key) noexcept {
    key *= 0xBF58476D1CE4E5B9ULL;
    return key ^ key >> 32;
  }
  static uint64_t key_of_item(const T* item) noexcept {
    return mix(reinterpret_cast<uintptr_t>(item));
  }

  template <class Table, class KeyOf>
  void make_room(Table& table, KeyOf key_of) {
    if (size_ >= 2 * table.count()) table.grow(key_of);
  }

  size_t size_ = 0;
  Pool<Entry> entries_;
  Buckets<Entry, ByKey> by_key_;
  Buckets<Entry, ByItem> by_item_;
};

}  // namespace weft
