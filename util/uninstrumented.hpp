#pragma once

#include <cstdint>

// Marks a function that ThreadSanitizer must not instrument.
#ifdef __clang__
#define WEFT_UNINSTRUMENTED __attribute__((disable_sanitizer_instrumentation))
#else
#define WEFT_UNINSTRUMENTED __attribute__((no_sanitize_thread))
#endif

namespace weft {

// Reads a statistic that another thread may be changing. The statistic is not a std::atomic,
// because each increment would then take three instructions instead of one.
[[gnu::noinline]] WEFT_UNINSTRUMENTED inline uint64_t load_relaxed(
    const uint64_t& statistic) noexcept {
  return __atomic_load_n(&statistic, __ATOMIC_RELAXED);
}

}  // namespace weft
