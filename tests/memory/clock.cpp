#include "tests/memory/clock.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

namespace weft::memory_test::cache_clock {
namespace {

constinit std::atomic<int64_t> milliseconds = 0;
constinit std::atomic<bool> is_real = false;

}  // namespace

void advance(std::chrono::milliseconds time) { milliseconds += time.count(); }
void use_real_time() { is_real = true; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (clock != CLOCK_MONOTONIC_COARSE || is_real) {
    return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  }
  const int64_t now = milliseconds;
  *time = {now / 1000, now % 1000 * 1'000'000};
  return 0;
}

}  // namespace weft::memory_test::cache_clock
