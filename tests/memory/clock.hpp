#pragma once

#include <chrono>

// The cache tells idle buffers by CLOCK_MONOTONIC_COARSE. In this program that clock stands still,
// so that what is cached never depends on how fast a case runs.
namespace weft::memory_test::cache_clock {

void advance(std::chrono::milliseconds time);
// From now on it is the system's clock.
void use_real_time();

}  // namespace weft::memory_test::cache_clock
