// This file is compiled without -fsanitize-coverage, or counting a step would be a step.

#include "tests/growth/meter.hpp"

#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

uint64_t step_count = 0;
uint64_t allocation_count = 0;
uint64_t failure_period = 0;

void* allocate(size_t size, size_t alignment) {
  ++allocation_count;
  const bool fails = failure_period != 0 && allocation_count % failure_period == 0;
  void* block = nullptr;
  if (fails || posix_memalign(&block, alignment, size) != 0) throw std::bad_alloc();
  return block;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the compiler's name
extern "C" void __sanitizer_cov_trace_pc() { ++step_count; }

void* operator new(size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<size_t>(alignment));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }

namespace weft::growth {

uint64_t steps() noexcept { return step_count; }
uint64_t allocations() noexcept { return allocation_count; }
void fail_allocations(uint64_t period) noexcept { failure_period = period; }

}  // namespace weft::growth
