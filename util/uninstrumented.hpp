#pragma once

#include <cstdint>

// For a function that ThreadSanitizer must neither enter nor judge.
#ifdef __clang__
#define WEFT_UNINSTRUMENTED __attribute__((disable_sanitizer_instrumentation))
#else
#define WEFT_UNINSTRUMENTED __attribute__((no_sanitize_thread))
#endif

namespace weft {

// Reads a statistic that another thread may be changing. As an atomic, it would cost that thread
// three instructions where one does.
[[gnu::noinline]] WEFT_UNINSTRUMENTED inline uint64_t load_relaxed(
    const uint64_t& statistic) noexcept {
  return __atomic_load_n(&statistic, __ATOMIC_RELAXED);
}

}  // namespace weft
