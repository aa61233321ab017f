// A peer is killed, at each step of each protocol.

#include "tests/faults/actor.hpp"

namespace weft::faults {
namespace {

constexpr Milliseconds kNoticeOfDeath = 2s;
// The keep-alive is out of the way, so that it is not what finds the death.
const Environment kNoKeepAlive{"FI_WEFT_PEER_TIMEOUT=3600"};

struct Protocol {
  const char* name;
  Operation operation;
  bool needs_target;  // it cannot succeed unless the target makes progress
  bool served = false;
  size_t count = 1;
};

const std::vector<Protocol> kProtocols{
    {"eager", {.size = 4000}, false},
    {"transmit", {.flags = FI_TRANSMIT_COMPLETE}, false},
    {"delivery", {.flags = FI_DELIVERY_COMPLETE}, true},
    {"match", {.flags = FI_MATCH_COMPLETE}, true},
    {"rendezvous", {.size = kLarge}, true},
    {"backlog", {.flags = FI_DELIVERY_COMPLETE}, true, false, 300},
    {"write", {.kind = Kind::kWrite, .size = kLarge}, false},
    {"read", {.kind = Kind::kRead, .size = kLarge}, false},
    {"served write", {.kind = Kind::kWrite, .size = kLarge}, true, true},
    {"served read", {.kind = Kind::kRead, .size = kLarge}, true, true},
    {"atomic", {.kind = Kind::kAdd}, true},
};

struct Span {
  Ticket first = 0;
  size_t count = 0;
};

struct Begun {
  Span operations;
  Span receives;
};

// From here on, the two move only by take_turns().
Begun begin(const Protocol& protocol, Actor& initiator, Actor& target) {
  static uint64_t tag = 0;
  Operation operation = protocol.operation;
  operation.peer = initiator(target);
  operation.window = target.window;
  operation.tag = ++tag;
  initiator.set_busy(true);
  target.set_busy(true);
  Span receives;
  if (operation.kind == Kind::kSend) {
    operation.data = 1;
    const Operation receive{Kind::kReceive, target(initiator), operation.size, tag};
    receives = {target.post_series(receive, protocol.count), protocol.count};
  }
  return {{initiator.post_series(operation, protocol.count), protocol.count}, receives};
}

void take_turns(Actor& initiator, Actor& target, int turns) {
  for (int turn = 0; turn < turns; ++turn) {
    (turn % 2 == 0 ? target : initiator).with([](Node& node) { node.drive(); });
  }
}

size_t count_failures(Actor& actor, Span span) {
  return actor.with([=](Node& node) {
    size_t failures = 0;
    for (Ticket ticket = span.first; ticket < span.first + span.count; ++ticket) {
      expect(node.ledger[ticket].intact, "what succeeded is intact");
      failures += node.ledger[ticket].failed() ? 1 : 0;
    }
    return failures;
  });
}

// A receive that has met no message stays posted. Any other is past cancelling, and must end.
void cancel_unmatched(Actor& actor, Span receives) {
  actor.with([=](Node& node) {
    for (size_t i = 0; i < receives.count; ++i) node.ledger.cancel(node.ep, receives.first + i);
  });
}

// Each child costs a second on an emulated CPU.
int most_turns() { return on_soft0() ? 4 : 0; }

}  // namespace

TEST_CASE("the target is killed at each step of each protocol", "[nic]") {
  Actor initiator(kNoKeepAlive);
  Actor bystander;
  for (const Protocol& protocol : kProtocols) {
    for (int turns = 0; turns <= most_turns(); ++turns) {
      CAPTURE(protocol.name, turns);
      Actor target({}, {.served = protocol.served});
      REQUIRE(delivers(initiator, target));
      const Begun begun = begin(protocol, initiator, target);
      take_turns(initiator, target, turns);
      target.kill();
      CHECK(initiator.wait_for_all() < kNoticeOfDeath);
      const size_t failures = count_failures(initiator, begun.operations);
      if (turns == 0 && protocol.needs_target) CHECK(failures == protocol.count);
      initiator.set_busy(false);
      REQUIRE(delivers(initiator, bystander, kLarge));
    }
  }
}

TEST_CASE("the initiator is killed at each step of each protocol", "[nic]") {
  Actor direct(kNoKeepAlive);
  Actor serving(kNoKeepAlive, {.served = true});
  Actor bystander;
  for (const Protocol& protocol : kProtocols) {
    for (int turns = 0; turns <= most_turns(); ++turns) {
      CAPTURE(protocol.name, turns);
      Actor& target = protocol.served ? serving : direct;
      Actor initiator;
      REQUIRE(delivers(initiator, target));
      const Begun begun = begin(protocol, initiator, target);
      take_turns(initiator, target, turns);
      initiator.kill();
      target.set_busy(false);
      REQUIRE(delivers(bystander, target, kLarge));
      cancel_unmatched(target, begun.receives);
      CHECK(target.wait_for_all() < kNoticeOfDeath);
      const size_t failures = count_failures(target, begun.receives);
      if (turns == 0 && protocol.operation.size == kLarge) CHECK(failures == begun.receives.count);
    }
  }
}

TEST_CASE("a peer is killed while it is being connected to", "[nic]") {
  Actor survivor(kNoKeepAlive);
  Actor victim;
  victim.stop();
  const Span sends{survivor.post_series({Kind::kSend, survivor(victim)}, 20), 20};
  linger_a_little();
  REQUIRE(survivor.pending() == sends.count);
  victim.kill();
  CHECK(survivor.wait_for_all() < kNoticeOfDeath);
  CHECK(count_failures(survivor, sends) == sends.count);
}

TEST_CASE("a peer is killed while it is connecting", "[nic]") {
  Actor survivor(kNoKeepAlive);
  Actor victim;
  const fi_addr_t index = survivor(victim);
  survivor.stop();
  victim.post({Kind::kSend, victim(survivor)});
  linger_a_little();
  victim.kill();
  survivor.resume();
  CHECK(survivor.run({.peer = index, .flags = FI_DELIVERY_COMPLETE}).failed());
  Actor successor({}, {.port = victim.name.port()});
  CHECK(delivers(survivor, successor));
}

TEST_CASE("new operations to a dead peer fail visibly", "[nic]") {
  Actor survivor(kNoKeepAlive);
  Actor victim;
  const fi_addr_t peer = survivor(victim);
  const Ticket unmatched = survivor.post({Kind::kSend, peer, kLarge});
  flush(survivor, victim);
  victim.kill();
  REQUIRE(survivor.wait(unmatched).failed());
  for (const Kind kind : {Kind::kSend, Kind::kWrite, Kind::kRead, Kind::kAdd}) {
    CHECK(survivor.run({.kind = kind, .peer = peer, .window = victim.window}).failed());
  }
  CHECK(survivor.with([=](Node& node) {
    if (node.run({Kind::kInject, peer}).failed()) return true;
    await("the inject fails",
          [&] { return node.drive(), node.ledger.errors_without_context() != 0; });
    return node.ledger.errors_without_context() == 1;
  }));
}

TEST_CASE("what a dead peer had delivered can be received, and what it had offered fails",
          "[nic]") {
  Actor survivor(kNoKeepAlive);
  Actor victim;
  const Operation series{.peer = victim(survivor), .size = 1000, .tag = 1, .data = 1};
  const Ticket directed = survivor.post({Kind::kReceive, survivor(victim), 8, 3});
  victim.post_series(series, 200);
  victim.post({Kind::kSend, series.peer, kLarge, 2});
  flush(victim, survivor);
  const Ticket witness = survivor.post({Kind::kSend, survivor(victim), kLarge});
  victim.kill();
  REQUIRE(survivor.wait(witness).failed());
  CHECK(survivor.receive_series(series, 200) == 200);
  CHECK(survivor.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 2}).failed());
  CHECK(!survivor.outcome(directed).ended);
}

TEST_CASE("a peer's clean exit is no error to those who owe it nothing", "[nic]") {
  Actor stayer;
  Actor leaver;
  REQUIRE(delivers(stayer, leaver, kLarge));
  REQUIRE(delivers(leaver, stayer));
  REQUIRE(stayer.run({Kind::kInject, stayer(leaver)}).good());
  REQUIRE(leaver.run({Kind::kReceive}).good());
  const Ticket receive = stayer.post({Kind::kReceive, stayer(leaver)});
  leaver.exit();
  linger_a_little();
  REQUIRE(delivers(stayer, stayer));
  CHECK(!stayer.outcome(receive).ended);
  CHECK(stayer.with([](Node& node) { return node.ledger.errors_without_context(); }) == 0);
  CHECK(!stayer.poll_event());
  CHECK(stayer.count_in_log(":weft:") == 0);
}

}  // namespace weft::faults
