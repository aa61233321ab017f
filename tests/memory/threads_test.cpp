// Run this under each allocator, and under TSan.

#include <dlfcn.h>

#include <array>
#include <bit>
#include <future>

#include "tests/memory/fixture.hpp"
#include "tests/support/catch.hpp"
#include "util/words.hpp"

namespace weft::memory_test {
namespace {

bool delivers_from_the_heap(const Pair& pair, size_t size) {
  const auto source = std::make_unique_for_overwrite<std::byte[]>(size);
  const auto sink = std::make_unique_for_overwrite<std::byte[]>(size);
  return pair.delivers({source.get(), size}, {sink.get(), size});
}

// Returns how many messages were wrong. Smaller sizes come more often, and between the larger.
size_t churn(const std::shared_ptr<Domain>& domain, size_t first_round) {
  constexpr size_t kRounds = 32;
  const Pair pair(domain);
  size_t wrong = 0;
  for (size_t round = first_round; round < first_round + kRounds; ++round) {
    const size_t size = 64 * kKiB << 2 * std::countr_zero(round % kRounds + kRounds);
    for (const size_t each : {size, 64 * kKiB + round * 5000}) {
      wrong += delivers_from_the_heap(pair, each) ? 0 : 1;
    }
  }
  return wrong;
}

}  // namespace

TEST_CASE("four threads allocate, send and free 64 KiB to 64 MiB", "[threads]") {
  // The loader only warns of a library that it cannot preload.
  for_each_word(getenv("LD_PRELOAD"), [](std::string_view library) {
    REQUIRE(dlopen(std::string(library).c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr);
  });
  in_own_process([] {
    const std::array domains{std::make_shared<Domain>(), std::make_shared<Domain>()};
    std::array<std::future<size_t>, 4> threads;
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::async(std::launch::async, churn, domains[i % 2], 8 * i);
    }
    for (auto& thread : threads) REQUIRE(thread.get() == 0);
  });
}

}  // namespace weft::memory_test
