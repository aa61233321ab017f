// What the cache keeps, and what it gives up.

#include "tests/memory/spy.hpp"
#include "tests/memory/watch.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

// Whether a local region costs no registration. Afterwards the buffer is cached, if it can be.
bool hits(const Domain& domain, Span span) {
  spy::forget();
  for (int use = 0; use < kUsesToCache; ++use) domain.region(span, FI_RECV);
  return spy::registrations_of(span) == 0;
}

// Four of these buffers fit.
void require_room_for_four(const Spans& buffers, Span all) {
  const Domain domain;
  for (size_t i = 0; i < buffers.size(); ++i) {
    REQUIRE_FALSE(hits(domain, buffers[i]));
    REQUIRE(hits(domain, buffers[0]));  // never the longest unused
    REQUIRE(spy::regions_over(all).size() == std::min<size_t>(i + 1, 4));
  }
  REQUIRE(hits(domain, buffers.back()));
  REQUIRE_FALSE(hits(domain, buffers[1]));
}

}  // namespace

TEST_CASE("a reused buffer stays registered, on any path and with no privilege", "[spy][cache]") {
  in_own_process_with_userfaultfd([] {
    drop_capabilities();
    for (const Path path : kPaths) {
      CAPTURE(path);
      const Pair pair(path);
      const Pages source;
      const Pages sink;
      for (int use = 0; use < kUsesToCache; ++use) REQUIRE(pair.delivers(source, sink));
      spy::forget();
      REQUIRE(pair.delivers(source, sink));
      REQUIRE(pair.delivers(source.subspan(7, kLarge / 2), sink.subspan(9, kLarge / 2)));
      // The target of RMA has remote rights, so it is registered each time.
      REQUIRE(spy::registrations_of(source) == (path == Path::kRead ? 2 : 0));
      REQUIRE(spy::registrations_of(sink) == (path == Path::kWrite ? 2 : 0));
    }
  });
}

TEST_CASE("the cache is bounded in entries, and evicts the longest unused", "[spy][cache]") {
  in_own_process_with_userfaultfd([] {
    set_variable("FI_WEFT_CACHE_ENTRIES", 4);
    const Pages pages(16 * kPage);
    require_room_for_four(pages.split(16), pages);
  });
}

TEST_CASE("the cache is bounded in bytes", "[spy][cache]") {
  in_own_process_with_userfaultfd([] {
    set_variable("FI_WEFT_CACHE_MEGABYTES", 1);
    const Pages pages(2 * kMiB);
    require_room_for_four(pages.split(8), pages);
    const Domain domain;
    REQUIRE_FALSE(hits(domain, pages));
    REQUIRE(spy::regions_over(pages).empty());
  });
}

TEST_CASE("an entry in use is not evicted, and a full cache refuses nothing", "[spy][cache]") {
  in_own_process_with_userfaultfd([] {
    set_variable("FI_WEFT_CACHE_ENTRIES", 1);
    const Pair pair;
    const Pages busy;
    cache(*pair.domain, busy);
    const auto held = pair.domain->region(busy, FI_RECV);
    const Pages others(2 * kLarge);
    for (int use = 0; use < kUsesToCache; ++use) {
      REQUIRE(pair.delivers(others.first(kLarge), others.last(kLarge)));
    }
    REQUIRE(spy::regions_over(others).empty());
    REQUIRE(hits(*pair.domain, busy));
  });
}

TEST_CASE("buffers that overlap share one entry", "[spy][cache]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(3 * kLarge);
    cache(domain, pages.first(2 * kLarge));
    cache(domain, pages.last(2 * kLarge));
    REQUIRE(spy::regions_over(pages).size() == 1);
    REQUIRE(hits(domain, pages));
    REQUIRE(watched_bytes() == pages.size());
  });
}

TEST_CASE("no entries means no cache", "[spy][cache]") {
  in_own_process([] {
    set_variable("FI_WEFT_CACHE_ENTRIES", 0);
    const Domain domain;
    const Pages buffer;
    REQUIRE_FALSE(hits(domain, buffer));
    REQUIRE(spy::regions_over(buffer).empty());
  });
}

TEST_CASE("memory that cannot be watched is not cached, even at a known address", "[spy][cache]") {
  in_own_process([] {
    const Domain domain;
    const Pages buffer;
    REQUIRE_FALSE(hits(domain, buffer));
    map_at(buffer.last(kPage), MAP_SHARED | MAP_ANONYMOUS);
    REQUIRE_FALSE(hits(domain, buffer));
    REQUIRE(spy::regions_over(buffer).empty());
  });
}

TEST_CASE("idle entries make way when locked memory runs out", "[cache]") {
  in_own_process([] {
    limit_locked_memory(4 * kMiB);
    const Domain first;
    const Domain second;
    const Pages pages(8 * kMiB);
    const auto fill_cache = [&] {
      for (const Span part : pages.split(8)) {
        for (int use = 0; use < kUsesToCache; ++use) REQUIRE(first.region(part, FI_RECV));
      }
    };
    fill_cache();
    REQUIRE(second.region(pages.first(3 * kMiB), FI_REMOTE_READ));
    fill_cache();
    REQUIRE(Node(second).ep);
    REQUIRE_THROWS_AS(first.region(pages, FI_RECV), Refused);
  });
}

}  // namespace weft::memory_test
