#pragma once

#include <array>
#include <vector>

#include "util/cache_line.hpp"

namespace weft {

// Recycles objects without constructing or destroying them. It grows by chunks and never shrinks,
// so addresses are stable and a steady state allocates nothing.
template <class T, size_t ChunkSize = 128>
class Pool {
 public:
  [[gnu::always_inline]] T& take() {
    if (free_count_ == 0) [[unlikely]] {
      grow();
    }
    return *free_[--free_count_];
  }

  [[gnu::always_inline]] void give(T& item) noexcept { free_[free_count_++] = &item; }

 private:
  struct alignas(kCacheLine) Chunk : std::array<T, ChunkSize> {};

  [[gnu::noinline, gnu::cold]] void grow() {
    free_ = make_line_array<T*>((chunks_.size() + 1) * ChunkSize);
    Chunk& chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
    for (size_t i = ChunkSize; i-- > 0;) give(chunk[i]);
  }

  size_t free_count_ = 0;
  LineArray<T*> free_;  // it has a place for every object
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace weft
