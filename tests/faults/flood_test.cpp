// Unexpected messages: what they cost, and what happens past the cap.

#include "tests/faults/crowd.hpp"
#include "tests/faults/usage.hpp"

namespace weft::faults {
namespace {

constexpr ptrdiff_t kMegabyte = 1 << 20;
const Environment kSmallCap{"FI_WEFT_UNEXPECTED_MEGABYTES=1"};

// 4 MB, which the flooder's backlog can hold.
constexpr size_t kFloodCount = 4000;

Operation start_flood(Actor& flooder, Actor& receiver, uint64_t tag) {
  const Operation series{.peer = flooder(receiver), .size = 1000, .tag = tag, .data = 1};
  flooder.post_series(series, kFloodCount);
  await("the cap is reached",
        [&] { return receiver.count_in_log("FI_WEFT_UNEXPECTED_MEGABYTES") != 0; });
  return series;
}

}  // namespace

TEST_CASE("an unexpected message costs its payload and at most 96 bytes", "[figures]") {
  // Just past a power of two, where a table that doubles is at its emptiest.
  constexpr ptrdiff_t kCount = 33000;
  const size_t size = GENERATE(0, 1, 8, 100, 1000, 4097);
  const bool distinct_tags = GENERATE(false, true);
  Actor sender;
  Actor receiver;
  flush(sender, receiver);
  const ptrdiff_t before = heap_of(receiver);
  sender.with([=, peer = sender(receiver)](Node& node) {
    for (uint64_t i = 0; i < kCount; ++i)
      node.post({Kind::kSend, peer, size, distinct_tags ? i : 0});
  });
  flush(sender, receiver);
  const ptrdiff_t overhead = (heap_of(receiver) - before) / kCount - static_cast<ptrdiff_t>(size);
  printf("unexpected message of %zu bytes, %s: %td more\n", size,
         distinct_tags ? "distinct tags" : "one tag", overhead);
  CHECK(overhead > 0);
  CHECK(overhead <= 96);
}

TEST_CASE("past the cap only flooders are held, with one warning, and order is kept", "[nic]") {
  Actor receiver(kSmallCap);
  Actor first;
  Actor second;
  Actor modest;
  for (Actor* sender : {&first, &second, &modest}) flush(*sender, receiver);
  const ptrdiff_t before = heap_of(receiver);
  const Operation one = start_flood(first, receiver, 1);
  const Operation other = start_flood(second, receiver, 2);
  for (int i = 0; i < 200; ++i) {  // more than its credits
    flush(modest, receiver);
    if (i % 50 == 0) REQUIRE(delivers(modest, receiver, kLarge));
    REQUIRE(modest.run({Kind::kSend, modest(receiver), 8, 3}).good());
    REQUIRE(receiver.run({Kind::kReceive, FI_ADDR_UNSPEC, 8, 3}).good());
  }
  CHECK(first.pending() > kFloodCount / 2);
  CHECK(second.pending() > kFloodCount / 2);
  CHECK(heap_of(receiver) - before < 5 * kMegabyte / 2);  // the cap, and 7,000 headers
  CHECK(receiver.receive_series(other, kFloodCount) == kFloodCount);
  CHECK(receiver.receive_series(one, kFloodCount) == kFloodCount);
  CHECK(receiver.count_in_log(":weft:") == 1);
}

TEST_CASE("a flooder that is held can still be sent to, and is not taken for dead") {
  Actor receiver({kSmallCap[0], "FI_WEFT_PEER_TIMEOUT=1"});
  Actor flooder({"FI_WEFT_PEER_TIMEOUT=1"});
  const Operation series = start_flood(flooder, receiver, 1);
  for (int i = 0; i < 200; ++i) REQUIRE(delivers(receiver, flooder, i % 2 == 0 ? 8 : kLarge));
  std::this_thread::sleep_for(1500ms);
  CHECK(flooder.pending() != 0);
  CHECK(receiver.receive_series(series, kFloodCount) == kFloodCount);
}

TEST_CASE("what a flooder had delivered outlives it, and others get its room") {
  Actor receiver(kSmallCap);
  Actor flooder;
  Actor successor;
  const Operation series = start_flood(flooder, receiver, 1);
  flooder.kill();
  CHECK(delivers(successor, receiver));
  CHECK(receiver.receive_series(series, 800) == 800);
  successor.post_series({Kind::kSend, successor(receiver), 1000, 2}, 300);
  flush(successor, receiver);
}

TEST_CASE("a receiver that first waits for the last message of a flood gets it", "[nic]") {
  // WEFT_TEST_FLOOD=1100 runs it against the default cap, in MiB.
  const size_t megabytes = number_or("WEFT_TEST_FLOOD", 4);
  const size_t count = megabytes * kMegabyte / 8192;
  Actor receiver(megabytes > 1024 ? Environment{} : kSmallCap);
  Actor flooder;
  const Operation series{.peer = flooder(receiver), .size = 8192, .tag = 1, .data = 1};
  const Ticket last = receiver.post({Kind::kReceive, FI_ADDR_UNSPEC, 8192, 2});
  flooder.post_series(series, count);
  flooder.post({Kind::kSend, series.peer, 8192, 2});
  CHECK(receiver.wait(last).good());
  CHECK(receiver.counters().unexpected_bytes < megabytes * kMegabyte - kMegabyte);
  CHECK(receiver.receive_series(series, count) == count);
}

// On a NIC the device goes on taking messages until the shared receive queue is empty.
TEST_CASE("stopped peers with work pending do not hold up a healthy one", "[nic]") {
  const Kind kind = GENERATE(Kind::kSend, Kind::kWrite);
  const size_t size = GENERATE(8, 4000);
  Actor hub({"FI_WEFT_LINGER=0", "FI_WEFT_PEER_TIMEOUT=3600"});
  Actor healthy;
  Crowd crowd(number_or("WEFT_TEST_PEERS", on_soft0() ? 200 : 70), {"FI_WEFT_RECEIVE_BUFFERS=64"});
  const fi_addr_t first = crowd.introduce_to(hub);
  connect_all(hub, first, crowd.size());
  REQUIRE(delivers(hub, healthy));
  crowd.stop();
  for (size_t i = 0; i < crowd.size(); ++i) {
    // On soft0, a write waits behind a send that has not been taken.
    hub.post({Kind::kSend, first + i});
    hub.post_series({.kind = kind, .peer = first + i, .size = size, .window = crowd.window_of(i)},
                    70);
  }
  const Operation series{.peer = hub(healthy), .size = size, .tag = 1, .data = 1};
  hub.post_series(series, 300);
  CHECK(healthy.receive_series(series, 300) == 300);
  CHECK(delivers(hub, healthy, kLarge));
  for (const Kind access : {Kind::kWrite, Kind::kRead})
    CHECK(hub.run({access, series.peer, size, 0, 0, 5, 0, true, healthy.window}).good());
  hub.kill();
  crowd.kill();
}

// Each leaves more messages than the queue has buffers, all waiting for an answer.
TEST_CASE("slow and dead peers do not drain the shared receive queue", "[nic]") {
  Actor receiver({"FI_WEFT_RECEIVE_BUFFERS=64"});
  Actor honest;
  for (int i = 0; i < (on_soft0() ? 12 : 2); ++i) {
    Actor peer;
    flush(peer, receiver);
    peer.set_busy(true);
    receiver.set_busy(true);
    peer.post_series({Kind::kSend, peer(receiver), 8000, 1, FI_MATCH_COMPLETE}, 100);
    peer.post_series({Kind::kSend, peer(receiver), 8, 1, FI_DELIVERY_COMPLETE}, 100);
    i % 2 == 0 ? peer.kill() : peer.stop();
    receiver.set_busy(false);
    for (int j = 0; j < 10; ++j) REQUIRE(delivers(honest, receiver));
    if (i % 2 != 0) peer.kill();
  }
  // With the receiver not looking, only buffers that are still posted can take these.
  receiver.set_busy(true);
  for (Actor& fresh : std::array<Actor, 2>()) {
    const Operation send{Kind::kSend, fresh(receiver), 8, 2, FI_TRANSMIT_COMPLETE};
    const Ticket first = fresh.post_series(send, 24);  // all that its credits allow
    CHECK(fresh.wait(first + 23).good());
  }
}

}  // namespace weft::faults
