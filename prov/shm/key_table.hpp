#pragma once

#include <mutex>

#include "prov/shm/layout.hpp"
#include "util/segment.hpp"

namespace weft::shm {

// A domain's regions, as the peers on its host see them. The upper half of a key names its entry.
class Keys {
 public:
  // The least key that has no entry, and that only its owner's CPU can check.
  static constexpr uint64_t kUnlisted = rdm::kFirstUnlistedKey;

  explicit Keys(const Fd& file) : mapping_(file, sizeof(KeyEntry), kMost * sizeof(KeyEntry)) {}

  static bool is_unlisted(uint64_t key) noexcept { return key >= kUnlisted; }
  bool is_alive(uint64_t key) const noexcept { return key != 0 && entry_of(key).key == key; }
  // Whether the segment's key covers it, with these rights. If the key has died meanwhile, the
  // answer means nothing, so ask is_alive() afterwards.
  bool allows(const Segment& segment, uint64_t rights) const noexcept;

 protected:
  static constexpr uint32_t kMost = 1 << 18;
  static_assert(uint64_t{UINT32_MAX / kMost} * kMost << 32 == kUnlisted);

  KeyEntry& entry_of(uint64_t key) const noexcept {
    return reinterpret_cast<KeyEntry*>(mapping_.data())[(key >> 32) % kMost];
  }
  size_t capacity() const noexcept { return mapping_.shared_size() / sizeof(KeyEntry); }

 private:
  SegmentMapping mapping_;
};

// The owner's side of that table. Any thread may call it.
class KeyTable : private Keys {
 public:
  // A link through which a peer may use the keys.
  class User : public ListHook<KeyTable> {
   public:
    // Returns once the peer has done all that it ever will with this key, which has been killed.
    virtual void finish_with(uint64_t key) noexcept = 0;

   protected:
    ~User() = default;
  };

  KeyTable()
      : KeyTable(create_segment_file("weft-keys", sizeof(KeyEntry), kMost * sizeof(KeyEntry))) {}

  const Fd& file() const noexcept { return file_; }

  // Returns the region's key, whose lower half is `device_key`.
  uint64_t grant(uint32_t device_key, const iovec& memory, uint64_t rights);
  // No peer touches the region once this has returned.
  void revoke(uint64_t key) noexcept;

  // It guards the calls below, and is held during User::finish_with().
  std::mutex& mutex() noexcept { return mutex_; }
  List<User, KeyTable>& users() noexcept { return users_; }
  // The segment's first byte, or null. The key that is being revoked is still honoured.
  std::byte* reach(const Segment& segment, uint64_t rights) const noexcept;

 private:
  // An entry as it was written. A peer could change the shared one.
  struct Region {
    Segment memory;
    uint64_t rights;
  };

  explicit KeyTable(Fd file) : Keys(file), file_(std::move(file)) {}

  Fd file_;
  std::mutex mutex_;
  List<User, KeyTable> users_;
  std::vector<uint32_t> free_;   // the upper halves of the next keys for those entries
  std::vector<Region> regions_;  // by entry
};

}  // namespace weft::shm
