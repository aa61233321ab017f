#pragma once

#include <cstddef>
#include <memory>
#include <vector>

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

  size_t in_use() const noexcept { return chunks_.size() * ChunkSize - free_count_; }

 private:
  [[gnu::noinline, gnu::cold]] void grow() {
    free_.resize((chunks_.size() + 1) * ChunkSize);
    T* chunk = chunks_.emplace_back(std::make_unique<T[]>(ChunkSize)).get();
    for (size_t i = ChunkSize; i-- > 0;) give(chunk[i]);
  }

  size_t free_count_ = 0;
  std::vector<T*> free_;  // it has a place for every object
  std::vector<std::unique_ptr<T[]>> chunks_;
};

}  // namespace weft
