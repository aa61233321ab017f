#pragma once

#include <cstdio>
#include <cstdlib>

namespace weft {

#ifdef NDEBUG
inline constexpr bool kDebug = false;
#else
inline constexpr bool kDebug = true;
#endif

[[noreturn]] inline void assertion_failed(const char* what, const char* file, int line) noexcept {
  std::fprintf(stderr, "weft: %s:%d: assertion failed: %s\n", file, line, what);
  std::abort();
}

}  // namespace weft

// For our own invariants only: bad arguments and device failures are returned as errors.
// A release build compiles the condition but never evaluates it.
#define WEFT_ASSERT(condition, what) \
  (!::weft::kDebug || (condition) ? void() : ::weft::assertion_failed(what, __FILE__, __LINE__))
