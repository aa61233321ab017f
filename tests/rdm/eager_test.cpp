// Messages that fit in a packet, and the credits that they use.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("an eager send completes as late as its level asks, and no later", "[eager]") {
  // In the order of the steps below.
  const auto [level, steps_needed] = GENERATE(table<uint64_t, int>(
      {{0, 0}, {FI_TRANSMIT_COMPLETE, 1}, {FI_DELIVERY_COMPLETE, 2}, {FI_MATCH_COMPLETE, 3}}));
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  const Call& send = pair.a.send(pair.b, {.size = kLeastEagerSize, .flags = level});
  CHECK(send.ended == (steps_needed == 0));
  network.run();
  pair.a.poll();
  CHECK(send.ended == (steps_needed <= 1));
  pair.settle();
  CHECK(send.ended == (steps_needed <= 2));
  const Call& receive = pair.b.receive(kLeastEagerSize);
  pair.settle();
  CHECK((send.succeeded() && receive.received(kLeastEagerSize, 1)));
  CHECK(pair.packets == (steps_needed < 2 ? Ops{Op::kEager} : Ops{Op::kEager, Op::kAck}));
}

TEST_CASE("where a completion shows no arrival, FI_TRANSMIT_COMPLETE asks the link", "[eager]") {
  FakeNetwork network;
  network.limits.completes_on_arrival = false;
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, {.flags = FI_TRANSMIT_COMPLETE});
  CHECK_FALSE(send.succeeded());
  pair.settle();
  CHECK(send.succeeded());
  CHECK(pair.packets == Ops{Op::kEager});
}

TEST_CASE("injects before the link is up arrive with no further call", "[eager]") {
  FakeNetwork network;
  Pair pair(network);
  for (uint64_t seed = 1; seed <= 3; ++seed)
    pair.a.send(pair.b, {.seed = seed, .flags = FI_INJECT});
  settle(network, {&pair.b});
  for (uint64_t seed = 1; seed <= 3; ++seed) CHECK(pair.b.receive(8).received(8, seed));
  pair.settle();
  CHECK(pair.packets.size() == 3);
}

TEST_CASE("sends wait for credits, or for room, and keep their order", "[eager]") {
  constexpr uint64_t kCount = 200;
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  network.refusals = GENERATE(0, 7);
  std::vector<const Call*> sends;
  for (uint64_t seed = 0; seed < kCount; ++seed)
    sends.push_back(&pair.a.send(pair.b, {.seed = seed}));
  settle(network, {&pair.a});
  const auto sent = std::ranges::count_if(sends, &Call::succeeded);
  CHECK(sent == kLeastCredits - kReservedCredits - 1);  // the greeting had one
  pair.settle();
  for (uint64_t seed = 0; seed < kCount; ++seed) REQUIRE(pair.b.receive(8).received(8, seed));
  CHECK(std::ranges::all_of(sends, &Call::succeeded));
}

TEST_CASE("an answer passes a backlog that waits for credits", "[eager]") {
  FakeNetwork network;
  Pair pair(network);
  pair.connect();
  const Call& question = pair.b.send(pair.a, {.flags = FI_MATCH_COMPLETE});
  for (int i = 0; i < 100; ++i) pair.a.send(pair.b);
  const Call& receive = pair.a.receive(8);
  settle(network, {&pair.a});
  CHECK(receive.succeeded());
  pair.settle();
  CHECK(question.succeeded());
}

TEST_CASE("a cancelled send leaves no trace at its receiver", "[eager][rendezvous]") {
  const Message message = GENERATE(Message{.flags = FI_MATCH_COMPLETE}, Message{.size = kLarge});
  FakeNetwork network;
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, message);
  pair.settle();
  pair.a.cancel(send);
  pair.settle();
  CHECK(send.entry.err == FI_ECANCELED);
  CHECK(pair.b.without_context.empty());
  CHECK_FALSE(pair.b.receive(kLarge).ended);
  CHECK(network.open_keys() == 0);
}

TEST_CASE("a cancel that comes after the match changes nothing", "[eager][rendezvous]") {
  const Message message = GENERATE(Message{.flags = FI_MATCH_COMPLETE}, Message{.size = kLarge});
  FakeNetwork network;
  Pair pair(network);
  const Call& send = pair.a.send(pair.b, message);
  pair.settle();
  pair.a.cancel(send);
  const Call& receive = pair.b.receive(kLarge);
  pair.settle();
  CHECK((send.succeeded() && receive.received(message.size, 1)));
}

}  // namespace weft::rdm::test
