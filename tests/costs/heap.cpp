#include "tests/costs/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "tests/costs/tracer.hpp"

// glibc's own.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* __libc_memalign(size_t alignment, size_t size);
extern "C" void __libc_free(void* block);
// NOLINTEND(bugprone-reserved-identifier)

namespace weft::cost_test::heap {
namespace {

constexpr size_t kFreed = 0;  // in place of an alignment

bool logging = false;
std::atomic<size_t> logged = 0;
std::array<Block, 1 << 17> entries;

void* log_block(void* start, size_t size, size_t alignment) {
  if (!logging || start == nullptr) return start;
  const size_t index = logged++;
  if (index >= entries.size()) std::abort();
  entries[index] = {reinterpret_cast<uintptr_t>(start), size, alignment};
  return start;
}

}  // namespace

bool Block::owns_line_of(uintptr_t address) const {
  const size_t step = std::min<size_t>(alignment, kLineSize);
  const size_t offset = (address - start) / step * step;
  return offset + step >= kLineSize && offset + kLineSize <= size;
}

void start_log() { logging = true; }

std::optional<Block> block_at(uintptr_t address) {
  for (const Block* entry = entries.data() + logged; entry-- != entries.data();) {
    if (address - entry->start >= entry->size) continue;
    return entry->alignment != kFreed ? std::optional(*entry) : std::nullopt;
  }
  return std::nullopt;
}

extern "C" {

void* malloc(size_t size) noexcept { return log_block(__libc_malloc(size), size, kGrainSize); }

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return log_block(__libc_memalign(alignment, size), size, alignment);
}

void free(void* block) noexcept {
  __libc_free(log_block(block, malloc_usable_size(block), kFreed));
}
}

}  // namespace weft::cost_test::heap
