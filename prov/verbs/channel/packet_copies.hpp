#pragma once

#include <utility>

#include "util/block_cache.hpp"
#include "util/bytes.hpp"
#include "util/list.hpp"

namespace weft::verbs::channel {

// The packets that a queue pair has sent inline, and that are not known to have arrived. Each is
// built here, in a slot, and posted from here. Slots are cut one after another from blocks, which
// all queue pairs of a rail take from one cache.
class PacketCopies {
 public:
  PacketCopies() = default;
  PacketCopies(const PacketCopies&) = delete;
  PacketCopies& operator=(const PacketCopies&) = delete;
  ~PacketCopies() { clear(); }

  void use(BlockCache& cache) noexcept { cache_ = &cache; }

  bool has_room(size_t size) const noexcept { return next_ + span_of(size) <= end_; }
  // Makes has_room() true, unless memory has run out. `posted` is the number of the last request.
  bool make_room(size_t size, uint64_t posted) noexcept {
    return has_room(size) || add_block(size, posted);
  }
  // The place for a packet that the request of this number will carry.
  [[gnu::always_inline]] std::byte* add(size_t size, uint64_t request) noexcept {
    const uintptr_t slot = std::exchange(next_, next_ + span_of(size));
    new (reinterpret_cast<void*>(slot))
        Slot{static_cast<uint32_t>(size), static_cast<uint32_t>(request)};
    return reinterpret_cast<std::byte*>(slot + sizeof(Slot));
  }
  void remove_last(size_t size) noexcept { next_ -= span_of(size); }

  // Frees the blocks that are full, and whose requests are all among the `confirmed`.
  void release(uint64_t confirmed) noexcept;
  void clear() noexcept;

  // Gives `visit` the request's number and the bytes of each packet after the `confirmed`.
  template <class Fn>
  void for_each_after(uint64_t confirmed, Fn visit);

 private:
  struct Slot {
    uint32_t size;
    uint32_t request;  // the low half of its number
  };

  // Its slots follow it. The last two fields are set once it is full.
  struct Block : ListHook<> {
    uintptr_t start() const noexcept { return reinterpret_cast<uintptr_t>(this + 1); }

    size_t size = 0;
    uintptr_t used_to = 0;
    uint64_t last_request = UINT64_MAX;
  };

  static size_t span_of(size_t size) noexcept { return (sizeof(Slot) + size + 7) & ~size_t{7}; }
  bool add_block(size_t size, uint64_t posted) noexcept;
  void free_first() noexcept;

  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  Block* current_ = nullptr;
  List<Block> blocks_;
  BlockCache* cache_ = nullptr;
};

template <class Fn>
void PacketCopies::for_each_after(uint64_t confirmed, Fn visit) {
  for (const Block& block : blocks_) {
    for (uintptr_t at = block.start(); at < (&block == current_ ? next_ : block.used_to);) {
      const Slot& slot = *std::launder(reinterpret_cast<const Slot*>(at));
      const auto ahead = static_cast<int32_t>(slot.request - static_cast<uint32_t>(confirmed));
      const Bytes packet(reinterpret_cast<const std::byte*>(at + sizeof slot), slot.size);
      if (ahead > 0) visit(confirmed + ahead, packet);
      at += span_of(slot.size);
    }
  }
}

}  // namespace weft::verbs::channel
