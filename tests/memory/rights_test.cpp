// The rights that reach the device.

#include "tests/memory/fixture.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

unsigned rights_of(const Domain& domain, Span span, uint64_t access) {
  domain.region(span, access);
  const auto region = domain.region(span, access);
  for (const spy::Grant& grant : spy::regions_over(span)) {
    if (grant.key == static_cast<uint32_t>(fi_mr_key(region.get()))) return grant.access;
  }
  throw std::runtime_error("the device has no region with that key");
}

}  // namespace

// One buffer throughout, so the cache always has an entry with other rights to offer.
TEST_CASE("a region has the rights asked for and no more", "[spy][rights]") {
  in_own_process([] {
    constexpr std::array<std::pair<uint64_t, unsigned>, 7> kRights{{
        {FI_REMOTE_READ | FI_REMOTE_WRITE,
         IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE},
        {FI_REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE},
        {FI_REMOTE_READ, IBV_ACCESS_REMOTE_READ},
        {FI_RECV, IBV_ACCESS_LOCAL_WRITE},
        {FI_READ, IBV_ACCESS_LOCAL_WRITE},
        {FI_SEND, 0},
        {FI_WRITE, 0},
    }};
    const Pair pair;
    const Pages buffer;
    pair.transfer(buffer, Pages());
    for (const auto& row : kRights) {
      CAPTURE(row.first);
      REQUIRE(rights_of(*pair.domain, buffer, row.first) == row.second);
    }
  });
}

TEST_CASE("nothing that outlives a transfer is open to peers", "[spy][rights]") {
  in_own_process([] {
    for (const Path path : kPaths) {
      CAPTURE(path);
      const Pair pair(path);
      const Pages source;
      const Pages sink;
      for (int use = 0; use < kUsesToCache; ++use) REQUIRE(pair.delivers(source, sink));
      for (const spy::Grant& grant : spy::regions()) {
        REQUIRE((grant.access & spy::kRemoteRights) == 0);
      }
    }
  });
}

TEST_CASE("a read-only mapping registers, and can be sent and read", "[rights]") {
  in_own_process([] {
    const Pages source;
    const unsigned pattern = fill(source);
    protect(source, PROT_READ);
    for (const Path path : kPaths) {
      CAPTURE(path);
      const Pair pair(path);
      const Pages sink;
      pair.transfer(source, sink);
      REQUIRE(holds(sink, pattern));
      REQUIRE_THROWS_AS(pair.domain->region(source, FI_REMOTE_WRITE), Refused);
    }
  });
}

TEST_CASE("relaxed ordering is an option, and never for what peers write", "[spy][rights]") {
  const bool wanted = GENERATE(false, true);
  in_own_process([&] {
    if (wanted) set_variable("FI_WEFT_RELAXED_ORDERING", 1);
    const Pair pair;
    const Pages both(2 * kLarge);
    spy::forget();
    REQUIRE(pair.delivers(both.first(kLarge), both.last(kLarge)));
    REQUIRE(spy::registrations_of(both) >= 2);
    for (const spy::Grant& grant : spy::history().registrations) {
      if (!grant.overlaps(both)) continue;
      REQUIRE(((grant.access & IBV_ACCESS_RELAXED_ORDERING) != 0) == wanted);
    }
    REQUIRE((rights_of(*pair.domain, both, FI_REMOTE_WRITE) & IBV_ACCESS_RELAXED_ORDERING) == 0);
  });
}

}  // namespace weft::memory_test
