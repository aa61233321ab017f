#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "util/cache_line.hpp"

namespace weft {

// Recycles objects without constructing or destroying them. It grows by chunks and never shrinks,
// so addresses are stable and a steady state allocates nothing.
template <class T, size_t ChunkSize = 128>
class Pool {
 public:
  // Whether take() would not have to grow it.
  [[gnu::always_inline]] bool has_spare() const noexcept { return free_ != nullptr; }

  [[gnu::always_inline]] T& take() {
    if (!has_spare()) [[unlikely]] {
      grow();
    }
    return std::exchange(free_, free_->next)->item;
  }

  [[gnu::always_inline]] void give(T& item) noexcept {
    auto* slot = reinterpret_cast<Slot*>(reinterpret_cast<std::byte*>(&item) - sizeof(void*));
    slot->next = std::exchange(free_, slot);
  }

 private:
  static_assert(alignof(T) <= sizeof(void*));

  struct Slot {
    Slot* next;
    T item;
  };
  struct alignas(kCacheLine) Chunk : std::array<Slot, ChunkSize> {};

  [[gnu::noinline, gnu::cold]] void grow() {
    Chunk& chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
    for (size_t i = ChunkSize; i-- > 0;) give(chunk[i].item);
  }

  Slot* free_ = nullptr;
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace weft
