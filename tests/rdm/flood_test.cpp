// Unexpected messages past the cap, which the fake network sets to 1 MiB.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("past the cap a sender keeps its payloads, and any message can be matched", "[flood]") {
  constexpr uint64_t kCount = 6000;
  FakeNetwork network;
  Pair pair(network);
  std::vector<const Call*> sends;
  for (uint64_t tag = 0; tag < kCount; ++tag)
    sends.push_back(&pair.a.send(pair.b, {.size = kLeastEagerSize, .tag = tag, .seed = tag}));
  pair.a.send(pair.b, {.tag = kCount, .flags = FI_INJECT});
  pair.settle();
  const auto whole = static_cast<size_t>(std::ranges::count_if(sends, &Call::succeeded));
  CHECK(whole * kLeastEagerSize <= 1 << 20);
  if (GENERATE(false, true)) REQUIRE(network.break_link());

  CHECK(pair.b.receive(8, kCount).received(8, 1));
  const Call& last = pair.b.receive(kLeastEagerSize, kCount - 1);
  pair.settle();
  CHECK(last.received(kLeastEagerSize, kCount - 1));
  std::vector<const Call*> receives;
  while (receives.size() < kCount - 1)
    receives.push_back(&pair.b.receive(kLeastEagerSize, 0, UINT64_MAX));
  pair.settle();
  for (uint64_t i = 0; i < kCount - 1; ++i) REQUIRE(receives[i]->received(kLeastEagerSize, i));
  CHECK(std::ranges::all_of(sends, &Call::succeeded));
  CHECK(pair.a.send(pair.b).succeeded());
}

TEST_CASE("a flood of injects is stopped, and goes on when it is received", "[flood]") {
  constexpr uint64_t kCount = 6000;
  FakeNetwork network;
  Pair pair(network);
  for (uint64_t seed = 0; seed < kCount; ++seed)
    pair.a.send(pair.b, {.size = kInjectSize, .seed = seed, .flags = FI_INJECT});
  pair.settle();
  CHECK(pair.b.counters().unexpected_bytes < 1'200'000);
  for (uint64_t seed = 0; seed < kCount; ++seed) {
    if (!pair.b.has_unexpected()) pair.settle();
    REQUIRE(pair.b.receive(kInjectSize).received(kInjectSize, seed));
  }
}

}  // namespace weft::rdm::test
