#include <csignal>

#include "tests/memory/fixture.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {

// scripts/bench steps through what lies between the two stops, so this runs in the first process.
TEST_CASE("hits in a full cache", "[.hits]") {
  constexpr size_t kHits = 50;
  constexpr size_t kBufferSize = 64;
  const char* setting = getenv("FI_WEFT_CACHE_ENTRIES");
  REQUIRE(setting != nullptr);
  const size_t entries = std::stoul(setting);
  const Domain domain;
  const Pages pages(entries * kBufferSize);
  const Spans buffers = pages.split(entries);
  for (const Span buffer : buffers) domain.region(buffer, FI_RECV);
  REQUIRE(raise(SIGSTOP) == 0);
  for (size_t i = 0; i < kHits; ++i) domain.region(buffers[i * 1'000'003 % entries], FI_RECV);
  REQUIRE(raise(SIGSTOP) == 0);
}

}  // namespace weft::memory_test
