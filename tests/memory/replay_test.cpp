// What a peer can do with the keys that it has been given.

#include <set>

#include "tests/memory/plain_peer.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/skip.hpp"

namespace weft::memory_test {
namespace {

struct Offering : Domain {
  Node node{*this};
  Pages pages{kIovLimit * kLarge};
};

// Each key on a connection of its own, and on the one that it was given to.
void require_replays_refused(Node& node, const Spans& buffers, bool invalidate = true) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    CAPTURE(buffers.size(), i, invalidate);
    PlainPeer peer(node);
    const auto rts = peer.rts_of(buffers);
    REQUIRE(peer.read(rts.segments[i]) == IBV_WC_SUCCESS);
    REQUIRE(std::memcmp(peer.last_read().data(), buffers[i].data(), peer.last_read().size()) == 0);
    peer.finish(rts, invalidate);
    REQUIRE(peer.read(rts.segments[i]) == IBV_WC_REM_ACCESS_ERR);
  }
}

// Sends a part of a cached buffer. The peer accesses that part, moved by `offset`.
auto access_open_transfer(Offering& ours, auto access, uint64_t offset) {
  Node node(ours);
  PlainPeer peer(node);
  for (int use = 0; use < kUsesToCache; ++use) peer.finish(peer.rts_of({ours.pages}));
  Segment segment = peer.rts_of({ours.pages.subspan(100, kLarge)}).segments[0];
  segment.address += offset;
  return (peer.*access)(segment);
}

}  // namespace

TEST_CASE("a finished transfer's key is refused", "[replay]") {
  in_own_process([] {
    Offering ours;
    fill(ours.pages);
    require_replays_refused(ours.node, {ours.pages});
    require_replays_refused(ours.node, {ours.pages}, false);
    require_replays_refused(ours.node, ours.pages.split(kIovLimit));
  });
}

TEST_CASE("so is the key of a buffer that cannot have a window", "[replay]") {
  in_own_process([] {
    Offering ours;
    const Spans parts = ours.pages.split(4);
    map_at(parts[1], MAP_SHARED | MAP_ANONYMOUS);
    fill(ours.pages);
    protect(parts[0], PROT_READ);
    require_replays_refused(ours.node, {parts[0]});
    require_replays_refused(ours.node, {parts[0], parts[1], parts[2]});
  });
}

TEST_CASE("so is a key on a device without windows", "[spy][replay]") {
  in_own_process([] {
    spy::refuse_windows();
    Offering ours;
    require_replays_refused(ours.node, ours.pages.split(2));
    REQUIRE(spy::history().binds.empty());
  });
}

// A window's key has 8 bits that change.
TEST_CASE("no key comes back in more than 256 transfers", "[replay]") {
  in_own_process([] {
    Offering ours;
    PlainPeer peer(ours.node);
    const auto first = peer.rts_of({ours.pages});
    peer.finish(first);
    std::set keys{first.segments[0].key};
    for (int transfer = 1; transfer < (on_soft_roce() ? 300 : 1100); ++transfer) {
      CAPTURE(transfer);
      const auto rts = peer.rts_of({ours.pages});
      REQUIRE(keys.insert(rts.segments[0].key).second);
      peer.finish(rts);
    }
    REQUIRE(peer.read(peer.rts_of({ours.pages}).segments[0]) == IBV_WC_SUCCESS);
    REQUIRE(peer.read(first.segments[0]) == IBV_WC_REM_ACCESS_ERR);
  });
}

TEST_CASE("an open transfer's key cannot write", "[replay]") {
  in_own_process([] {
    Offering ours;
    const unsigned pattern = fill(ours.pages);
    REQUIRE(access_open_transfer(ours, &PlainPeer::write, 0) == IBV_WC_REM_ACCESS_ERR);
    REQUIRE(holds(ours.pages, pattern));
  });
}

TEST_CASE("an open transfer's key cannot read beyond its buffer", "[replay]") {
  if (on_soft_roce()) return test::report_skip("Soft-RoCE does not enforce a window's bounds");
  in_own_process([] {
    Offering ours;
    REQUIRE(access_open_transfer(ours, &PlainPeer::read, -1) == IBV_WC_REM_ACCESS_ERR);
    REQUIRE(access_open_transfer(ours, &PlainPeer::read, kLarge) == IBV_WC_REM_ACCESS_ERR);
  });
}

TEST_CASE("with windows off, a cached send buffer stays readable and no more", "[replay]") {
  in_own_process_with_userfaultfd([] {
    set_variable("FI_WEFT_WINDOWS", 0);
    Offering ours;
    PlainPeer peer(ours.node);
    peer.finish(peer.rts_of({ours.pages}));
    const auto rts = peer.rts_of({ours.pages});
    peer.finish(rts);
    REQUIRE(spy::history().windows_made == 0);
    REQUIRE(peer.read(rts.segments[0]) == IBV_WC_SUCCESS);
    REQUIRE(peer.write(rts.segments[0]) == IBV_WC_REM_ACCESS_ERR);
  });
}

TEST_CASE("a region's key does what was asked for, until it is closed", "[replay]") {
  in_own_process([] {
    Offering ours;
    const auto expected = [](bool allowed) {
      return allowed ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR;
    };
    constexpr uint64_t kLocal = FI_SEND | FI_RECV | FI_READ | FI_WRITE;
    for (const uint64_t access : std::array<uint64_t, 3>{FI_REMOTE_READ, FI_REMOTE_WRITE, kLocal}) {
      CAPTURE(access);
      auto region = ours.region(ours.pages, access);
      const Segment whole = segment_of(ours.pages, fi_mr_key(region.get()));
      REQUIRE(PlainPeer(ours.node).read(whole) == expected(access == FI_REMOTE_READ));
      REQUIRE(PlainPeer(ours.node).write(whole) == expected(access == FI_REMOTE_WRITE));
      region.reset();
      PlainPeer peer(ours.node);
      REQUIRE((access == FI_REMOTE_WRITE ? peer.write(whole) : peer.read(whole)) ==
              IBV_WC_REM_ACCESS_ERR);
    }
  });
}

}  // namespace weft::memory_test
