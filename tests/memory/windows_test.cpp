// The life of a window, as the device sees it.

#include "tests/memory/fixture.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

using Keys = std::vector<uint32_t>;

// A pair that has probed for windows, and has cached its source.
struct Probed : Pair {
  Probed() {
    for (int use = 0; use < kUsesToCache; ++use) send({source});
  }

  // Returns what the device saw.
  spy::History send(const Spans& buffers) const {
    spy::forget();
    transfer(buffers, Spans{sink});
    return spy::history();
  }

  Pages source{4 * kLarge};
  Pages sink{4 * kLarge};
};

Keys keys_of(const spy::Grants& binds) {
  Keys keys;
  for (const spy::Grant& bind : binds) keys.push_back(bind.key);
  return keys;
}

void require_one_local_chain(const spy::History& seen, size_t length) {
  REQUIRE(seen.binds.size() == length);
  REQUIRE(seen.local_invalidations == std::vector<Keys>{keys_of(seen.binds)});
  REQUIRE(seen.remote_invalidations.empty());
}

}  // namespace

TEST_CASE("a window covers just its buffer, for reading, and comes from a pool", "[spy][windows]") {
  in_own_process_with_userfaultfd([] {
    const Probed pair;
    for (size_t offset = 1; offset < 20; ++offset) {
      const Span buffer = pair.source.subspan(offset, kLarge + offset);
      const spy::History seen = pair.send({buffer});
      REQUIRE(seen.binds.size() == 1);
      REQUIRE(seen.binds[0].address == address_of(buffer));
      REQUIRE(seen.binds[0].length == buffer.size());
      REQUIRE(seen.binds[0].access == IBV_ACCESS_REMOTE_READ);
      REQUIRE(seen.windows_made == 0);
      REQUIRE(seen.registrations.empty());
    }
  });
}

TEST_CASE("one window is invalidated remotely only if the device reports that", "[spy][windows]") {
  const bool hidden = GENERATE(false, true);
  in_own_process([&] {
    if (hidden) spy::hide_remote_invalidation();
    const Probed pair;
    const spy::History seen = pair.send({pair.source});
    if (hidden || on_soft_roce()) return require_one_local_chain(seen, 1);
    REQUIRE(seen.binds.size() == 1);
    REQUIRE(seen.remote_invalidations == keys_of(seen.binds));
    REQUIRE(seen.local_invalidations.empty());
  });
}

TEST_CASE("several windows are invalidated in a single post", "[spy][windows]") {
  in_own_process([] {
    const Probed pair;
    const Spans parts = pair.source.split(4);
    require_one_local_chain(pair.send(parts), 4);
    require_one_local_chain(pair.send({parts[0], {}, parts[2]}), 2);
  });
}

TEST_CASE("a send completes only once the device has said its keys are dead", "[spy][windows]") {
  in_own_process([] {
    const Probed pair;
    for (const size_t buffers : {1, 4}) {
      spy::forget();
      pair.sender.send(pair.source.split(buffers));
      pair.receiver->receive({pair.sink});
      REQUIRE(pair.sender.outcome(*pair.receiver) == 0);
      REQUIRE(spy::history().binds.size() == buffers);
      REQUIRE(spy::bound_windows() == 0);
      REQUIRE(pair.receiver->outcome(pair.sender) == 0);
    }
  });
}

TEST_CASE("read-only buffers are registered for one transfer, with no chain", "[spy][windows]") {
  in_own_process([] {
    const Probed pair;
    const Pages constant(2 * kLarge);
    protect(constant, PROT_READ);
    const spy::History seen = pair.send(constant.split(2));
    REQUIRE(seen.binds.empty());
    REQUIRE(seen.local_invalidations.empty());
    REQUIRE(seen.remote_invalidations.empty());
    REQUIRE(spy::registrations_of(constant) == 2);
    REQUIRE(spy::regions_over(constant).empty());
  });
}

TEST_CASE("a window is replaced before its key repeats", "[spy][windows]") {
  in_own_process([] {
    const Probed pair;
    const size_t pooled = spy::windows();
    size_t made = 0;
    for (int i = 0; i < 256; ++i) made += pair.send({pair.source.first(kPage)}).windows_made;
    REQUIRE(made == 1);
    REQUIRE(spy::windows() == pooled);
  });
}

}  // namespace weft::memory_test
