// Going on after a failure: restarts, bad keys, and cancelling.

#include <numeric>

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"

namespace weft::faults {
namespace {

// Whether no message with this tag is waiting.
bool has_none(Actor& receiver, uint64_t tag) {
  const Ticket receive = receiver.post({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, tag});
  receiver.cancel(receive);
  const Outcome outcome = receiver.wait(receive);
  return outcome.error == FI_ECANCELED && outcome.data == 0;
}

// The CQ data of all such messages, in the order of their arrival.
std::vector<uint64_t> take_all(Actor& receiver, uint64_t tag) {
  for (std::vector<uint64_t> taken;;) {
    const Ticket receive = receiver.post({Kind::kReceive, FI_ADDR_UNSPEC, 8, tag});
    receiver.cancel(receive);
    const Outcome outcome = receiver.wait(receive);
    if (!outcome.good()) return taken;
    taken.push_back(outcome.data);
  }
}

}  // namespace

TEST_CASE("a peer that restarts at its address is reached without touching the AV", "[nic]") {
  Actor survivor;
  auto peer = std::make_unique<Actor>();
  const Shape same{.port = peer->name.port()};
  for (const bool killed : {true, false}) {
    for (const bool speaks_first : {true, false}) {
      CAPTURE(killed, speaks_first);
      const Ticket unmatched = survivor.post({Kind::kSend, survivor(*peer), kLarge, 1});
      flush(survivor, *peer);
      killed ? peer->kill() : peer->exit();
      peer = std::make_unique<Actor>(Environment{}, same);
      if (speaks_first) CHECK(delivers(*peer, survivor));
      CHECK(survivor.wait(unmatched).failed());
      CHECK(delivers(survivor, *peer, kLarge));
      CHECK(has_none(*peer, 1));
    }
  }
}

TEST_CASE("after a bad key, the next operation to that peer works", "[nic]") {
  Actor initiator;
  Actor target({}, {.served = GENERATE(false, true)});
  for (const Kind kind : {Kind::kWrite, Kind::kRead, Kind::kAdd}) {
    CAPTURE(kind);
    Operation operation{.kind = kind, .peer = initiator(target), .window = target.window};
    operation.window.key ^= 0x5500;
    CHECK(initiator.run(operation).error == FI_EACCES);
    operation.window = target.window;
    CHECK(initiator.run(operation).good());
    CHECK(delivers(target, initiator, kLarge));
  }
}

TEST_CASE("every message comes once, and in order, across broken connections", "[nic]") {
  constexpr size_t kBurst = 40;
  Actor sender;
  Actor receiver;
  Operation series{.peer = sender(receiver), .tag = 1, .flags = FI_DELIVERY_COMPLETE, .data = 1};
  const Operation bad{.kind = Kind::kRead, .peer = series.peer, .window = {8, 0x5555}};
  std::vector<Ticket> bursts;
  for (int i = 0; i < 8; ++i, series.data += kBurst) {
    bursts.push_back(sender.post_series(series, kBurst));
    const Ticket breaking = sender.post(bad);
    if (i % 2 == 0) REQUIRE(sender.wait(breaking).failed());
  }
  sender.wait_for_all();
  flush(sender, receiver);
  std::vector<uint64_t> all(bursts.size() * kBurst);
  std::iota(all.begin(), all.end(), 1);
  CHECK(take_all(receiver, 1) == all);
  for (size_t i = 0; i < all.size(); ++i)
    REQUIRE(sender.outcome(bursts[i / kBurst] + i % kBurst).good());
}

// Without a shared receive queue, the new connection comes to be in another CQ than the old.
TEST_CASE("a reconnection does not overtake what a busy receiver has yet to read") {
  const Environment own_queues{"SOFTVERBS_PROFILE=minimal"};
  Actor receiver(own_queues);
  std::deque<Actor> senders;
  for (uint64_t tag = 1; tag <= 5; ++tag) {
    Actor& sender = senders.emplace_back(own_queues);
    receiver.set_busy(true);
    Operation series{
        .peer = sender(receiver), .tag = tag, .flags = FI_TRANSMIT_COMPLETE, .data = 1};
    REQUIRE(sender.wait(sender.post_series(series, 100) + 99).good());
    REQUIRE(sender.run({.kind = Kind::kRead, .peer = series.peer, .window = {8, 0x5555}}).failed());
    REQUIRE(sender.run({Kind::kSend, series.peer, 8, tag, FI_TRANSMIT_COMPLETE, 101}).good());
    CHECK(receiver.receive_series(series, 101) == 101);
  }
}

TEST_CASE("a send in the backlog can be cancelled", "[nic]") {
  Actor sender;
  Actor receiver;
  const bool connected = GENERATE(true, false);
  if (connected) REQUIRE(delivers(sender, receiver));
  connected ? receiver.set_busy(true) : receiver.stop();
  const Operation series{.peer = sender(receiver), .tag = 1, .data = 1};
  sender.post_series(series, 300);
  const Ticket doomed = sender.post({Kind::kSend, series.peer, 8, 2});
  sender.post({.peer = series.peer, .tag = 1, .data = 301});
  sender.cancel(doomed);
  CHECK(sender.wait(doomed).error == FI_ECANCELED);
  receiver.resume();
  CHECK(receiver.receive_series(series, 301) == 301);
  CHECK(has_none(receiver, 2));
}

TEST_CASE("a large send can be cancelled until it is matched", "[nic]") {
  const Environment never_copies{"FI_WEFT_PIPELINE_SIZE=1"};  // as a copy would need the sender
  Actor sender(never_copies);
  Actor receiver(never_copies);
  const Ticket doomed = sender.post({Kind::kSend, sender(receiver), kLarge, 1, 0, 1});
  const Ticket kept = sender.post({Kind::kSend, sender(receiver), kLarge, 1, 0, 2});
  flush(sender, receiver);
  sender.cancel(doomed);
  REQUIRE(sender.wait(doomed).error == FI_ECANCELED);

  sender.set_busy(true);
  const Outcome received = receiver.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 1});
  CHECK((received.good() && received.data == 2));
  sender.cancel(kept);
  CHECK(sender.wait(kept).good());
  sender.set_busy(false);
  CHECK(delivers(sender, receiver, kLarge));
  CHECK(has_none(receiver, 1));
}

TEST_CASE("receive buffers that the device has refused are posted again", "[verbs]") {
  if (lacks_shared_receives()) return;
  Actor sender;
  Actor receiver({"FI_WEFT_RECEIVE_BUFFERS=64", "SOFTVERBS_FAULTS=post_recv=1"});
  flush(sender, receiver);
  REQUIRE(receiver.count_in_log("ibv_post_srq_recv") == 1);
  receiver.set_busy(true);
  for (Actor& fresh : std::array<Actor, 2>()) {
    const Operation send{Kind::kSend, fresh(receiver), 8, 2, FI_TRANSMIT_COMPLETE};
    CHECK(fresh.wait(fresh.post_series(send, 24) + 23).good());
  }
}

TEST_CASE("a DGRAM endpoint whose queue pair has failed says so") {
  if (lacks_datagrams()) return;
  Actor actor({"SOFTVERBS_FAULTS=qp_error=1"}, {.type = FI_EP_DGRAM});
  const Ticket receive = actor.post({Kind::kReceive});
  CHECK(actor.run({Kind::kSend, actor(actor), 8, 0, FI_TRANSMIT_COMPLETE}).failed());
  CHECK(actor.wait(receive).error == FI_EIO);
  CHECK(actor.run({Kind::kSend, actor(actor)}).error == FI_EIO);
}

}  // namespace weft::faults
