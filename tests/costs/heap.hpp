#pragma once

#include <cstdint>
#include <optional>

// Replaces the C library's allocator with one that keeps a log, to tell which block an address is
// in. It knows the calls that `new` and `delete` make.
namespace weft::cost_test::heap {

struct Block {
  // Whether the cache line of `address` would lie within the block wherever that had been put.
  bool owns_line_of(uintptr_t address) const;

  uintptr_t start;
  size_t size;
  size_t alignment;
};

// For the rest of the process.
void start_log();
std::optional<Block> block_at(uintptr_t address);

}  // namespace weft::cost_test::heap
