// A completed send is never lost while both processes live: not by an outage or a bad key, and not
// by closing or exiting.

#include "tests/faults/actor.hpp"

namespace weft::faults {
namespace {

// Every operation must have succeeded.
void check_no_error(Actor& actor, Ticket first, size_t count) {
  actor.wait_for_all();
  CHECK(actor.with([=](Node& node) {
    size_t good = 0;
    while (good < count && node.ledger[first + good].good()) ++good;
    return good == count && node.ledger.errors_without_context() == 0;
  }));
}

Operation stale_read(Actor& from, const Actor& to) {
  return {
      .kind = Kind::kRead, .peer = from(to), .window = {to.window.address, to.window.key ^ 0x5500}};
}

int result_of_closing(Actor& actor) {
  return actor.call([](Resident& resident) {
    resident.busy = true;
    return resident.node->objects.try_close(&resident.node->ep->fid);
  });
}

}  // namespace

TEST_CASE("an outage that ends in time loses nothing, and gives no error", "[verbs]") {
  Actor sender({"FI_WEFT_PEER_TIMEOUT=6"});
  Actor receiver({"FI_WEFT_PEER_TIMEOUT=6",
                  std::string("SOFTVERBS_FAULTS=outage_ms=1000,silence=") + kAtWill});
  REQUIRE(delivers(sender, receiver));
  const Ticket large = sender.post({Kind::kSend, sender(receiver), kLarge, 2, 0, 7});
  flush(sender, receiver);
  trigger_fault(receiver);
  const Operation series{.peer = sender(receiver), .size = 64, .tag = 1, .data = 1};
  const Ticket first = sender.post_series(series, 100);
  CHECK(receiver.receive_series(series, 100) == 100);
  CHECK(receiver.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 2}).good());
  CHECK(sender.wait(large).good());
  check_no_error(sender, first, 100);
  CHECK(sender.count_in_log("reconnected to " + receiver.name.text()) == 1);
  const fi_weft_counters counters = sender.counters();
  CHECK((counters.reconnections == 1 && counters.resent_packets != 0 && counters.errors == 0));
}

TEST_CASE("an outage that does not end gives an error entry, though nothing waits", "[verbs]") {
  Actor sender({"FI_WEFT_PEER_TIMEOUT=1"});
  Actor receiver({"FI_WEFT_LINGER=0", std::string("SOFTVERBS_FAULTS=silence=") + kAtWill});
  REQUIRE(delivers(sender, receiver));
  sender.set_busy(true);
  trigger_fault(receiver);
  sender.with([peer = sender(receiver)](Node& node) {
    expect(node.run({Kind::kSend, peer}).good(), "the send completes");
    await("the error entry",
          [&] { return node.drive(), node.ledger.errors_without_context() == 1; });
  });
  CHECK(sender.count_in_log("1 completed sends may not have arrived") == 1);
  receiver.kill();
}

TEST_CASE("a read with a bad key amid sends fails alone", "[nic]") {
  Actor sender;
  Actor receiver;
  Operation series{.peer = sender(receiver), .size = 64, .tag = 1, .data = 1};
  const Ticket first = sender.with([=, bad = stale_read(sender, receiver)](Node& node) {
    const Ticket ticket = node.post(series);
    for (Operation next = series; ++next.data <= 1000;)
      node.post(next), next.data == 500 && node.post(bad);
    return ticket;
  });
  CHECK(receiver.receive_series(series, 1000) == 1000);
  CHECK(sender.wait(first + 500).error == FI_EACCES);
  check_no_error(sender, first, 500);
  check_no_error(sender, first + 501, 500);
}

TEST_CASE("the receiver's bad keys cost an innocent sender nothing", "[nic]") {
  const Kind kind = GENERATE(Kind::kSend, Kind::kWrite, Kind::kAdd);
  const size_t count = on_soft0() ? 2000 : 300;
  Actor sender;
  Actor receiver;
  REQUIRE(delivers(sender, receiver));
  const Operation series{kind, sender(receiver), kind == Kind::kAdd ? 8U : 1000U, 1, 0, 1, 0,
                         true, receiver.window};
  Ticket first = 0;
  for (size_t round = 0; round < 5; ++round) {
    Operation part = series;
    part.data += round * count / 5;
    receiver.start([bad = stale_read(receiver, sender)](Resident& resident) {
      expect(resident.node->run(bad).error == FI_EACCES, "a bad key fails");
    });
    const Ticket ticket = sender.post_series(part, count / 5);
    if (round == 0) first = ticket;
    receiver.finish();
  }
  if (kind == Kind::kSend) CHECK(receiver.receive_series(series, count) == count);
  check_no_error(sender, first, count);
  if (kind == Kind::kAdd) CHECK(sender.run(series).data == count);
  if (kind != Kind::kWrite) return;
  CHECK(sender.run({Kind::kRead, series.peer, 1000, 0, 0, count, 0, true, receiver.window}).good());
}

TEST_CASE("RMA after a bad key needs no call of its target's", "[nic]") {
  Actor initiator;
  Actor target;
  target.set_busy(true);
  CHECK(initiator.run(stale_read(initiator, target)).error == FI_EACCES);
  CHECK(initiator.run({.kind = Kind::kWrite, .peer = initiator(target), .window = target.window})
            .good());
}

TEST_CASE("exiting without fi_close delivers what has completed or been injected", "[nic]") {
  const bool injects = GENERATE(false, true);
  const size_t count = injects ? 1000 : 100;
  Actor sender;
  Actor receiver;
  receiver.set_busy(true);
  const Operation series{
      injects ? Kind::kInject : Kind::kSend, sender(receiver), injects ? 64U : 8192U, 1, 0, 1};
  sender.with([=](Node& node) {
    for (Operation next = series; next.data <= count; ++next.data) node.post(next);
    node.wait_for_all();
  });
  sender.exit_without_closing();
  CHECK(receiver.receive_series(series, count) == count);
}

TEST_CASE("closing delivers its injects to a receiver that calls nothing", "[nic]") {
  Actor sender({"FI_WEFT_LINGER=30"});
  Actor receiver({GENERATE("FI_WEFT_CREDITS=128", "FI_WEFT_RECEIVE_BUFFERS=64")});
  receiver.set_busy(true);
  const Operation series{.kind = Kind::kInject, .peer = sender(receiver), .data = 1};
  sender.post_series(series, 1000);
  CHECK(result_of_closing(sender) == 0);
  sender.exit();
  CHECK(receiver.receive_series(series, 1000) == 1000);
  CHECK(receiver.count_in_log(":weft:") == 0);
}

TEST_CASE("closing waits for a stopped receiver, and says so if that does not go on",
          "[nic][verbs]") {
  const bool goes_on = GENERATE(true, false);
  Actor sender({goes_on ? "FI_WEFT_LINGER=3600" : "FI_WEFT_LINGER=1"});
  Actor receiver;
  REQUIRE(delivers(sender, receiver));
  receiver.set_busy(true);
  receiver.stop();
  const Operation series{.kind = Kind::kInject, .peer = sender(receiver), .data = 1};
  sender.post_series(series, 1000);
  sender.start([](Resident& resident) {
    resident.busy = true;
    return resident.node->objects.try_close(&resident.node->ep->fid);
  });
  std::this_thread::sleep_for(300ms);
  if (goes_on) receiver.resume();
  CHECK(sender.finish<int>() == (goes_on ? 0 : -FI_ETIMEDOUT));
  CHECK(sender.count_in_log("FI_WEFT_LINGER") == (goes_on ? 0 : 1));
  receiver.resume();
  if (goes_on) CHECK(receiver.receive_series(series, 1000) == 1000);
}

TEST_CASE("closing is no error when the receiver has died", "[nic]") {
  Actor sender({"FI_WEFT_LINGER=3600"});
  Actor receiver;
  REQUIRE(delivers(sender, receiver));
  receiver.stop();
  sender.post_series({Kind::kInject, sender(receiver)}, 1000);
  receiver.kill();
  CHECK(result_of_closing(sender) == 0);
}

}  // namespace weft::faults
