#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace weft {

// Keeps freed small blocks by size, up to a bound, so that a steady stream of small messages
// does not call the allocator. Larger blocks pass straight through.
class BlockCache {
 public:
  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;

  ~BlockCache() {
    for (FreeBlock*& head : free_) {
      while (head != nullptr) ::operator delete(pop(head));
    }
  }

  void* allocate(size_t size) {
    if (size > kLargest) return ::operator new(size);
    const size_t index = class_of(size);
    if (free_[index] == nullptr) return ::operator new(size_of(index));
    cached_bytes_ -= size_of(index);
    return pop(free_[index]);
  }

  void release(void* block, size_t size) noexcept {
    if (size > kLargest || cached_bytes_ >= kMaxCachedBytes) return ::operator delete(block);
    const size_t index = class_of(size);
    cached_bytes_ += size_of(index);
    free_[index] = new (block) FreeBlock{free_[index]};
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  static constexpr size_t kStep = 16;
  static constexpr size_t kLargest = 1024;
  static constexpr size_t kMaxCachedBytes = size_t{4} << 20;

  // With malloc's header of 8 bytes, these sizes fill its chunks exactly.
  static size_t size_of(size_t index) noexcept { return index * kStep + 8; }
  static size_t class_of(size_t size) noexcept { return (size + 7) / kStep; }

  static FreeBlock* pop(FreeBlock*& head) noexcept {
    FreeBlock* block = head;
    head = block->next;
    return block;
  }

  std::array<FreeBlock*, kLargest / kStep + 1> free_{};
  size_t cached_bytes_ = 0;
};

}  // namespace weft
