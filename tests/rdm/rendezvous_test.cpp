// Messages that are too large for a packet.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("a large message is announced, read and finished", "[rendezvous]") {
  const bool expected = GENERATE(true, false);
  FakeNetwork network;
  Pair pair(network);
  const Call* receive = expected ? &pair.b.receive(kLarge) : nullptr;
  const Call& send = pair.a.send(pair.b, {.size = kLarge});
  pair.settle();
  if (!expected) {
    CHECK((!send.ended && pair.packets == Ops{Op::kRts} && network.open_keys() == 1));
    receive = &pair.b.receive(kLarge);
    pair.settle();
  }
  CHECK((send.succeeded() && receive->received(kLarge, 1)));
  CHECK(pair.packets == Ops{Op::kRts, Op::kFin});
}

TEST_CASE("one that cannot be read comes in packets", "[rendezvous]") {
  FakeNetwork network;
  (GENERATE(true, false) ? network.exposes : network.pins) = false;
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, {.size = 3 * kLeastEagerSize - 1});
  const Call& receive = pair.b.receive(kLarge);
  pair.settle();
  CHECK((send.succeeded() && receive.received(3 * kLeastEagerSize - 1, 1)));
  CHECK(pair.packets == Ops{Op::kRts, Op::kCts, Op::kData, Op::kData, Op::kData, Op::kFin});
}

TEST_CASE("a short receive takes what fits, and its sender succeeds", "[rendezvous]") {
  const size_t room = GENERATE(0, 300);
  FakeNetwork network;
  network.exposes = GENERATE(true, false);
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, {.size = kLarge});
  const Call& receive = pair.b.receive(room);
  pair.settle();
  CHECK((send.succeeded() && receive.received(room, 1)));
  CHECK((receive.entry.err == FI_ETRUNC && receive.entry.olen == kLarge - room));
}

TEST_CASE("a send ends only after its key has died", "[rendezvous]") {
  using enum FakeNetwork::Revocation;
  FakeNetwork network;
  network.revocation = GENERATE(kAtOnce, kAsWork, kByPeer);
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, {.size = kLarge});
  pair.b.receive(kLarge);
  while (std::ranges::count(pair.packets, Op::kFin) == 0) {
    REQUIRE((!send.ended && network.step()));
    pair.b.poll();
    pair.a.poll();
  }
  CHECK(send.ended == (network.revocation != kAsWork));
  CHECK(network.open_keys() == (send.ended ? 0 : 1));
  pair.settle();
  CHECK((send.succeeded() && network.open_keys() == 0));
}

TEST_CASE("an outage that does not end, at any step, ends both sides, with no false success",
          "[rendezvous]") {
  const bool exposes = GENERATE(true, false);
  for (int steps = 0, done = 0; done == 0; ++steps) {
    CAPTURE(exposes, steps);
    FakeNetwork network;
    network.exposes = exposes;
    network.revocation = FakeNetwork::Revocation::kAsWork;
    Pair pair(network);
    pair.connect();
    const Call& send = pair.a.send(pair.b, {.size = kLarge});
    const Call& receive = pair.b.receive(kLarge);
    for (int i = 0; i < steps; ++i) network.step(), pair.b.poll(), pair.a.poll();
    done = send.ended ? 1 : 0;
    network.is_cut = true;
    REQUIRE(network.break_link());
    pair.settle();
    REQUIRE(send.ended);
    CHECK(receive.ended == (steps != 0));
    CHECK(receive.succeeded() == (receive.entry.err == 0 && receive.received(kLarge, 1)));
    CHECK((receive.succeeded() || send.entry.err == FI_ECONNRESET));
    CHECK(network.open_keys() == 0);
    network.is_cut = false;
    pair.connect();
  }
}

}  // namespace weft::rdm::test
