// A device with on-demand paging. The spy only claims it, so these cases check what weft asks for.

#include "tests/memory/spy.hpp"
#include "tests/memory/watch.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

constexpr uint32_t kOnDemandOperations = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                                         IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                                         IBV_ODP_SUPPORT_SRQ_RECV;

bool is_cached_on_demand(Span span) {
  const spy::Grants kept = spy::regions_over(span);
  return kept.size() == 1 && (kept[0].access & IBV_ACCESS_ON_DEMAND) != 0;
}

}  // namespace

TEST_CASE("with on-demand paging any memory is cached, and none is watched", "[spy][paging]") {
  in_own_process([] {
    spy::claim_on_demand_paging(kOnDemandOperations);
    for (const Path path : {Path::kRdm, Path::kMsg, Path::kMsgWithRegions}) {
      CAPTURE(path);
      const Pair pair(path);
      const Pages source;
      const Pages sink;
      map_at(sink, MAP_SHARED | MAP_ANONYMOUS);
      REQUIRE(pair.delivers(source, sink));
      spy::forget();
      REQUIRE(pair.delivers(source, sink));
      REQUIRE(spy::history().registrations.empty());
      REQUIRE(is_cached_on_demand(source));
      REQUIRE(is_cached_on_demand(sink));
      REQUIRE(watched_bytes() == 0);
    }
  });
}

// The NIC would find out in mid-transfer, and break the connection.
TEST_CASE("an on-demand entry is not used for memory that forbids its rights", "[spy][paging]") {
  in_own_process([] {
    spy::claim_on_demand_paging(kOnDemandOperations);
    const Pair pair;
    const Pages source;
    const Pages sink;
    REQUIRE(pair.delivers(source, sink));
    REQUIRE(is_cached_on_demand(source));
    protect(source, PROT_READ);
    spy::forget();
    pair.transfer(source, sink);
    REQUIRE(spy::history().binds.empty());
    protect(sink, PROT_READ);
    REQUIRE_THROWS_AS(pair.domain->region(sink, FI_RECV), Refused);
  });
}

TEST_CASE("on-demand paging that lacks an operation is not used", "[spy][paging]") {
  in_own_process([] {
    spy::claim_on_demand_paging(kOnDemandOperations & ~IBV_ODP_SUPPORT_SRQ_RECV);
    const Domain domain;
    const Pages buffer;
    domain.region(buffer, FI_RECV);
    REQUIRE(spy::registrations_of(buffer) == 1);
    for (const spy::Grant& grant : spy::history().registrations) {
      REQUIRE((grant.access & IBV_ACCESS_ON_DEMAND) == 0);
    }
  });
}

}  // namespace weft::memory_test
