// The application's own calls on its mappings work beside weft's.

#include "tests/memory/clock.hpp"
#include "tests/memory/page_faults.hpp"
#include "tests/memory/spy.hpp"
#include "tests/memory/watch.hpp"
#include "tests/support/process.hpp"

namespace weft::memory_test {
namespace {

// Enough for a buffer to be cached, and then found there.
constexpr int kReused = kUsesToCache + 1;

void send(const Pair& pair, Span buffer, int times) {
  for (int i = 0; i < times; ++i) REQUIRE(pair.delivers(buffer, Pages(buffer.size())));
}

// The kernel refuses this unless the span is one mapping.
void require_mremap_works(Span whole) {
  const unsigned pattern = fill(whole);
  const Pages moved(2 * whole.size());
  REQUIRE(mremap(whole.data(), whole.size(), moved.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                 moved.data()) == moved.data());
  REQUIRE(holds(moved.first(whole.size()), pattern));
}

// An arena that `use` is given, that then grows by an adjacent mapping, and is then moved.
void require_arena_grows(const std::function<void(Span)>& use) {
  const Pages whole(4 * kLarge);
  const Span added = whole.last(2 * kLarge);
  REQUIRE(munmap(added.data(), added.size()) == 0);
  use(whole.first(2 * kLarge));
  map_at(added);
  require_mremap_works(whole);
}

}  // namespace

TEST_CASE("an arena that was sent from can be grown and moved", "[mapping]") {
  in_own_process([] {
    for (const Path path : kPaths) {
      CAPTURE(path);
      const Pair pair(path);
      require_arena_grows([&](Span arena) { send(pair, arena, 1); });
      require_arena_grows([&](Span arena) { send(pair, arena.first(kLarge), 1); });
      REQUIRE(watched_bytes() == 0);
    }
  });
}

TEST_CASE("so can one that was reused, once it is idle", "[mapping]") {
  in_own_process([] {
    const Pair pair;
    for (const size_t size : {kLarge, 2 * kLarge}) {
      require_arena_grows([&](Span arena) {
        send(pair, arena.first(size), kReused);
        let_cache_idle();
      });
    }
  });
}

TEST_CASE("the application can watch the neighbours of a buffer", "[mapping]") {
  in_own_process_with_userfaultfd([] {
    const Pair pair;
    const Pages pages(3 * kLarge);
    const Spans parts = pages.split(3);
    send(pair, parts[1], kReused);
    const OwnUserfaultfd own;
    REQUIRE(own.watch(parts[0]) == 0);
    REQUIRE(own.watch(parts[2]) == 0);
    let_cache_idle(2 * kLarge);
    REQUIRE(own.watch(parts[1]) == 0);
    for (const Span part : parts) send(pair, part, kReused);
    let_cache_idle(pages.size());
  });
}

TEST_CASE("soft0 watches nothing", "[mapping][soft0]") {
  in_own_process([] {
    for (const Path path : kPaths) {
      const Pair pair(path);
      require_arena_grows([&](Span arena) {
        send(pair, arena, kReused);
        REQUIRE(watched_bytes() == 0);
      });
    }
  });
}

TEST_CASE("a buffer that was cached and then unmapped is refused", "[mapping]") {
  in_own_process([] {
    const Domain domain;
    const Pages buffer;
    for (int i = 0; i < kReused; ++i) domain.region(buffer, FI_SEND);
    REQUIRE(munmap(buffer.last(kPage).data(), kPage) == 0);
    REQUIRE_THROWS_AS(domain.region(buffer, FI_SEND), Refused);
  });
}

TEST_CASE("only the pages of reused buffers are watched", "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(16 * kPage);
    const Span buffer = pages.subspan(kPage + 1, 2 * kPage);
    domain.region(buffer, FI_RECV);
    REQUIRE(watched_bytes() == 0);
    cache_clock::advance(std::chrono::seconds(1));
    domain.region(buffer, FI_RECV);
    REQUIRE(watched_bytes() == 0);
    domain.region(buffer, FI_RECV);
    REQUIRE(watched_bytes() == 3 * kPage);
  });
}

TEST_CASE("a buffer is not watched if page faults would void its entry", "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    report_page_faults();
    const Domain domain;
    const Pages buffer;
    for (int use = 0; use < 2 * kReused; ++use) {
      fill(Pages());
      domain.region(buffer, FI_RECV);
      REQUIRE(spy::regions_over(buffer).empty());
    }
    REQUIRE(watched_bytes() == 0);
  });
}

TEST_CASE("an idle buffer is let go with no call to libfabric", "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(16 * kPage);
    cache(domain, pages.first(kPage));
    cache(domain, pages.last(kPage));
    const auto held = domain.region(pages.last(kPage), FI_RECV);
    cache_clock::use_real_time();
    let_cache_idle();
    wait_for("the idle entry to go", [&] { return spy::regions_over(pages).size() == 1; });
    REQUIRE(spy::regions_over(pages.last(kPage)).size() == 1);
    require_mremap_works(pages);
  });
}

TEST_CASE("a page stays watched until its last entry has gone", "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(16 * kPage);
    const Span kept = pages.subspan(4 * kPage + 100, 2 * kPage);
    cache(domain, kept);
    {
      const Domain other;
      cache(other, pages.first(4 * kPage + 100));
      cache(other, pages, FI_SEND);
      REQUIRE(watched_bytes() == pages.size());
    }
    REQUIRE(watched_bytes() == 3 * kPage);
    spy::forget();
    domain.region(kept, FI_RECV);
    REQUIRE(spy::registrations_of(kept) == 0);
  });
}

// Another buffer stays in use, so it is not the end of all watching that lets these pages go.
TEST_CASE("no watch is left on a buffer that was changed", "[spy][mapping]") {
  using Change = void (*)(Span buffer, Span room);
  const Change change = GENERATE(
      as<Change>(), [](Span buffer, Span /*room*/) { map_at(buffer.subspan(kPage, kPage)); },
      [](Span buffer, Span /*room*/) { protect(buffer.subspan(kPage, kPage), PROT_READ); },
      [](Span buffer, Span /*room*/) { attach_segment(buffer.last(kPage)); },
      [](Span buffer, Span room) {
        REQUIRE(mremap(buffer.data(), kLarge, room.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                       room.data()) == room.data());
      },
      [](Span buffer, Span room) {
        REQUIRE(munmap(room.data(), room.size()) == 0);
        REQUIRE(mremap(buffer.data(), kLarge, 2 * kLarge, 0) == buffer.data());
      });
  in_own_process_with_userfaultfd([&] {
    const Domain domain;
    const Pages pages(3 * kLarge);
    const Pages busy(kPage);
    cache(domain, pages.first(kLarge));
    change(pages.first(kLarge), pages.last(2 * kLarge));
    wait_for("the watch to end", [&] {
      cache_clock::advance(std::chrono::milliseconds(100));
      for (int i = 0; i < kReused; ++i) domain.region(busy, FI_RECV);
      usleep(10'000);
      return watched_bytes() == busy.size();
    });
  });
}

TEST_CASE("weft leaves alone what the application watches in a cached buffer's place",
          "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages buffer;
    const Pages other;
    cache(domain, buffer);
    cache(domain, other);
    attach_segment(buffer);
    detach_segment(buffer);
    const OwnUserfaultfd own;
    REQUIRE(own.watch(buffer) == 0);
    spy::forget();
    domain.region(buffer, FI_RECV);
    REQUIRE(spy::registrations_of(buffer) == 1);
    let_cache_idle(buffer.size());
    REQUIRE(OwnUserfaultfd().watch(buffer) == EBUSY);
  });
}

// The parts of a mapping that was split before it had a page, or before a fork, would never merge.
TEST_CASE("a mapping is whole again, if untouched and in a child", "[spy][mapping]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(3 * kLarge);
    const Span middle = pages.split(3)[1];
    domain.region(middle, FI_RECV);
    map_at(pages);
    domain.region(middle, FI_RECV);
    REQUIRE(watched_bytes() == middle.size());
    fill(pages);
    in_own_process([&] { require_mremap_works(pages); });
    let_cache_idle();
    require_mremap_works(pages);
  });
}

}  // namespace weft::memory_test
