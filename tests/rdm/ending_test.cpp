// How an association ends when no link can be had, and what a closing endpoint leaves behind.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("giving up with completed sends unconfirmed gives one error entry", "[ending]") {
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  const bool confirmed = GENERATE(false, true);
  for (int i = 0; i < 3; ++i) REQUIRE(pair.a.send(pair.b).succeeded());
  if (confirmed) network.run();
  const Call& pending = pair.a.send(pair.b, {.flags = FI_TRANSMIT_COMPLETE});
  network.is_cut = true;
  REQUIRE(network.break_link());
  pair.settle();
  CHECK(pending.entry.err == FI_ECONNRESET);
  REQUIRE(pair.a.without_context.size() == (confirmed ? 0 : 1));
  for (const fi_cq_err_entry& entry : pair.a.without_context)
    CHECK((entry.err == FI_ECONNRESET && entry.flags == (FI_SEND | FI_TAGGED)));
  CHECK(pair.b.without_context.empty());
}

TEST_CASE("a peer that has given up is not sent anything twice, and its loss is told", "[ending]") {
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  pair.a.send(pair.b, {.seed = 1});
  REQUIRE(network.step());
  network.is_cut = true;
  REQUIRE(network.break_link());
  settle(network, {&pair.b});
  network.is_cut = false;
  const Call& next = pair.a.send(pair.b, {.seed = 2});
  pair.settle();
  CHECK(pair.a.without_context.size() == 1);
  CHECK(next.succeeded());
  for (const uint64_t seed : {1, 2}) CHECK(pair.b.receive(8).received(8, seed));
  CHECK_FALSE(pair.b.has_unexpected());
}

TEST_CASE("a restarted peer gets only what was posted after the break", "[ending]") {
  FakeNetwork network;
  network.delayed = true;
  Node sender(network);
  auto peer = std::make_unique<Node>(open_fake_transport({&network}, 99));
  sender.send(*peer);
  settle(network, {&sender, peer.get()});
  std::vector<const Call*> old;
  while (old.size() < size_t{2} * kLeastCredits) old.push_back(&sender.send(*peer, {.seed = 2}));
  peer.reset();
  peer = std::make_unique<Node>(open_fake_transport({&network}, 99));
  const Call& fresh = sender.send(*peer, {.seed = 3});
  settle(network, {&sender, peer.get()});
  CHECK(old.back()->entry.err == FI_ECONNRESET);
  CHECK(sender.without_context.empty());
  CHECK((fresh.succeeded() && peer->receive(8).received(8, 3)));
  CHECK_FALSE(peer->has_unexpected());
}

TEST_CASE("links that break before they deliver anything are given up in time", "[ending]") {
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  const Call& send = pair.a.send(pair.b, {.flags = FI_TRANSMIT_COMPLETE});
  int ticks = 0;
  for (; !send.ended && ticks < 20; ++ticks) {
    REQUIRE(network.break_link());
    pair.a.poll();
    pair.b.poll();
    network.step();
    pair.a.tick();
    pair.a.poll();
    pair.b.poll();
  }
  CHECK(send.entry.err == FI_ECONNRESET);
  CHECK((ticks > kTicksInTimeout && ticks <= kTicksInTimeout + 2));
}

TEST_CASE("a closing endpoint hands its injects to a peer that calls nothing", "[ending]") {
  constexpr uint64_t kCount = 100;
  FakeNetwork network;
  network.options.linger = std::chrono::seconds(1);
  network.takes_handovers = GENERATE(true, false);
  Node receiver(network);
  auto sender = std::make_unique<Node>(network);
  for (uint64_t seed = 0; seed < kCount; ++seed)
    sender->send(receiver, {.seed = seed, .flags = FI_INJECT});
  CHECK(sender->close() == network.takes_handovers);
  sender.reset();
  settle(network, {&receiver});
  uint64_t received = 0;
  while (receiver.has_unexpected() && receiver.receive(8).received(8, received)) ++received;
  CHECK((received == kCount) == network.takes_handovers);
  CHECK_FALSE(receiver.has_unexpected());
  CHECK(receiver.without_context.empty());
}

TEST_CASE("a peer that says goodbye is not dialed again", "[ending]") {
  FakeNetwork network;
  Node stayer(network);
  {
    Node leaver(network);
    leaver.send(stayer);
    settle(network, {&stayer, &leaver});
  }
  network.delayed = true;
  while (stayer.poll()) {
  }
  stayer.poll();
  CHECK(stayer.counters().connections == 0);
  CHECK_FALSE(network.step());
}

}  // namespace weft::rdm::test
