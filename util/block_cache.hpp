#pragma once

#include <array>
#include <cstdint>

#include "util/cache_line.hpp"

namespace weft {

// Keeps freed small blocks by size, up to a bound, so that a steady stream of small messages
// does not call the allocator. Larger blocks pass straight through. The first blocks, which are all
// that most streams need, are cut from a slab that shares no cache line with anything else.
class BlockCache {
 public:
  BlockCache() = default;
  explicit BlockCache(size_t most_bytes) noexcept : most_bytes_(most_bytes) {}
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;

  ~BlockCache() {
    for (FreeBlock*& head : free_) {
      while (head != nullptr) {
        if (FreeBlock* block = pop(head); !is_in_slab(block)) ::operator delete(block);
      }
    }
  }

  void* allocate(size_t size) {
    if (size > kLargest) return ::operator new(size);
    const size_t index = class_of(size);
    if (free_[index] == nullptr) return make_block(size_of(index));
    cached_bytes_ -= size_of(index);
    return pop(free_[index]);
  }

  void release(void* block, size_t size) noexcept {
    if (size > kLargest || (cached_bytes_ >= most_bytes_ && !is_in_slab(block))) {
      return ::operator delete(block);
    }
    const size_t index = class_of(size);
    cached_bytes_ += size_of(index);
    free_[index] = new (block) FreeBlock{free_[index]};
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  static constexpr size_t kStep = 16;
  static constexpr size_t kLargest = 4096;
  static constexpr size_t kSlabBytes = 16 << 10;

  // With malloc's header of 8 bytes, these sizes fill its chunks exactly.
  static size_t size_of(size_t index) noexcept { return index * kStep + 8; }
  static size_t class_of(size_t size) noexcept { return (size + 7) / kStep; }

  void* make_block(size_t size) {
    if (slab_used_ + size > kSlabBytes) return ::operator new(size);
    if (!slab_) slab_ = make_line_array<std::byte>(kSlabBytes);
    slab_used_ += size;
    return &slab_[slab_used_ - size];
  }
  bool is_in_slab(const void* block) const noexcept {
    return reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(slab_.get()) <
           slab_used_;
  }

  static FreeBlock* pop(FreeBlock*& head) noexcept {
    FreeBlock* block = head;
    head = block->next;
    return block;
  }

  std::array<FreeBlock*, kLargest / kStep + 1> free_{};
  size_t most_bytes_ = 4 << 20;
  size_t cached_bytes_ = 0;
  size_t slab_used_ = 0;
  LineArray<std::byte> slab_;
};

}  // namespace weft
