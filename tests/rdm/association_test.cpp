// How associations begin, are kept alive, and end.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {

TEST_CASE("an association that has ended stays so, and any other can fail", "[association]") {
  using State = AssociationState;
  using Input = AssociationInput;
  for (int from = 0; from <= static_cast<int>(State::kBroken); ++from) {
    const auto state = static_cast<State>(from);
    CHECK(transition(state, Input::kFailure) >= State::kClosed);
    for (int input = 0; input <= static_cast<int>(Input::kFailure); ++input) {
      const State next = transition(state, static_cast<Input>(input));
      CHECK((state >= State::kClosed ? next == state : next >= state));
    }
  }
}

TEST_CASE("sends to nobody fail with the channel's cause", "[association]") {
  FakeNetwork network;
  network.delayed = true;
  Node sender(network);
  const Call& send = sender.send(Node(network));
  settle(network, {&sender});
  CHECK(send.entry.err == FI_ECONNREFUSED);
}

TEST_CASE("a peer is reached over the first channel that leads to it", "[association]") {
  FakeNetwork near;
  FakeNetwork far;
  near.reaches_all = GENERATE(true, false);
  Node a(open_fake_transport({&near, &far}, 1));
  Node b(open_fake_transport({&near, &far}, 2));
  a.send(b, {.size = kLarge});
  const Call& receive = b.receive(kLarge);
  settle(near, {&a, &b});
  CHECK(receive.received(kLarge, 1));
  CHECK(near.open_links() == (near.reaches_all ? 2 : 0));
  CHECK(far.open_links() == (near.reaches_all ? 0 : 2));
}

TEST_CASE("messages that had arrived outlast their link", "[association]") {
  FakeNetwork network;
  Pair pair(network);
  pair.a.send(pair.b, {.seed = 1});
  pair.a.send(pair.b, {.size = kLarge, .seed = 2});
  pair.settle();
  REQUIRE(network.break_link());
  pair.a.send(pair.b, {.seed = 3});
  pair.settle();
  CHECK(pair.b.receive(8).received(8, 1));
  const Call& large = pair.b.receive(kLarge);
  CHECK(pair.b.receive(8).received(8, 3));
  pair.settle();
  CHECK(large.received(kLarge, 2));
  CHECK((pair.a.counters().reconnections == 1 && pair.a.counters().connections == 1));
}

TEST_CASE("a link is kept alive only while something waits for its peer", "[association]") {
  FakeNetwork network;
  Pair pair(network);
  const auto keep_alives_at_tick = [&] {
    pair.settle();
    pair.a.tick();
    pair.a.poll();
    return std::exchange(network.keep_alives, 0);
  };
  pair.connect();
  CHECK(keep_alives_at_tick() == 0);
  pair.a.send(pair.b, {.size = kLarge});
  CHECK(keep_alives_at_tick() == 1);
  pair.b.receive(kLarge);
  CHECK(keep_alives_at_tick() == 0);
}

TEST_CASE("past the limit an idle association closes, and opens again unseen", "[association]") {
  FakeNetwork network;
  network.options.most_associations = 1;
  Pair pair(network);
  Node third(network);
  const std::vector nodes{&pair.a, &pair.b, &third};
  pair.connect();
  pair.a.send(third);
  for (int ticks = 0; ticks < 3; ++ticks) settle(network, nodes), pair.a.tick();
  settle(network, nodes);
  CHECK(network.open_links() == 2);
  CHECK(std::ranges::count(pair.packets, Op::kClose) == 2);
  for (Node* peer : {&pair.b, &third}) {
    const Call& send = pair.a.send(*peer, {.size = kLarge, .tag = 5});
    const Call& receive = peer->receive(kLarge, 5);
    settle(network, nodes);
    CHECK((send.succeeded() && receive.received(kLarge, 1)));
  }
}

TEST_CASE("an association that was opened early does not overtake the closing one",
          "[association]") {
  FakeNetwork network;
  network.options.most_associations = 1;
  Pair pair(network);
  Node third(network);
  pair.connect();
  // `a` closes and connects again while `b` computes, and then calls nothing itself.
  pair.a.send(third);
  for (int ticks = 0; ticks < 3; ++ticks) settle(network, {&pair.a, &third}), pair.a.tick();
  pair.a.send(pair.b, {.tag = 9});
  settle(network, {&pair.a, &third});
  pair.b.send(pair.a, {.seed = 1});
  settle(network, {&pair.b});
  pair.b.send(pair.a, {.seed = 2});
  settle(network, {&pair.b});
  const Call& first = pair.a.receive(8);
  const Call& second = pair.a.receive(8);
  pair.settle();
  CHECK(std::ranges::count(pair.packets, Op::kClose) >= 2);
  CHECK((first.received(8, 1) && second.received(8, 2)));
}

}  // namespace weft::rdm::test
