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
  T& take() {
    if (free_.empty()) [[unlikely]] {
      grow();
    }
    T* item = free_.back();
    free_.pop_back();
    return *item;
  }

  // Cannot allocate: grow() has reserved a place for every object.
  void give(T& item) noexcept { free_.push_back(&item); }

  size_t in_use() const noexcept { return chunks_.size() * ChunkSize - free_.size(); }

 private:
  [[gnu::noinline]] void grow() {
    const size_t total = (chunks_.size() + 1) * ChunkSize;
    if (free_.capacity() < total) free_.reserve(2 * total);
    T* chunk = chunks_.emplace_back(std::make_unique<T[]>(ChunkSize)).get();
    for (size_t i = ChunkSize; i-- > 0;) free_.push_back(&chunk[i]);
  }

  std::vector<T*> free_;
  std::vector<std::unique_ptr<T[]>> chunks_;
};

}  // namespace weft
