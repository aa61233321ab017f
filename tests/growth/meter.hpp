#pragma once

#include <cstdint>

namespace weft::growth {

// The basic blocks that have run in code compiled with -fsanitize-coverage=trace-pc.
uint64_t steps() noexcept;

// The calls of operator new.
uint64_t allocations() noexcept;

// Makes operator new throw at every `period`th call, or never if that is zero.
void fail_allocations(uint64_t period) noexcept;

}  // namespace weft::growth
