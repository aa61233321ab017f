// Cases that both hosts of scripts/rxe-vm run at once.

#include <cstring>

#include "tests/faults/device.hpp"
#include "tests/faults/switchboard.hpp"

namespace weft::faults {
namespace {

void run_ip(const std::string& arguments) {
  REQUIRE(std::system(("ip " + arguments).c_str()) == 0);
}

// Each side tries until the other is there, and has heard from it.
void meet(Actor& actor, fi_addr_t peer, uint64_t tag) {
  actor.with([=](Node& node) {
    await("the other host answers", [&] {
      return node.run({Kind::kSend, peer, 8, tag, FI_DELIVERY_COMPLETE}).good() ||
             (std::this_thread::sleep_for(200ms), false);
    });
  });
  REQUIRE(actor.run({Kind::kReceive, peer, 8, tag}).good());
}

// Both hosts have work under way when one of them runs `cut`, unless that is empty.
void check_work_fails(Actor& actor, fi_addr_t peer, const std::string& cut) {
  meet(actor, peer, 1);
  const Ticket unmatched = actor.post({Kind::kSend, peer, kLarge, 2});
  meet(actor, peer, 3);
  if (!cut.empty()) {
    std::this_thread::sleep_for(2s);  // for the other host to get here
    run_ip(cut);
  }
  CHECK(actor.wait_for_all() < (on_iwarp() ? 11s : 8s));
  CHECK(actor.outcome(unmatched).failed());
}

}  // namespace

// The sender's packets go astray for WEFT_TEST_OUTAGE seconds, as when a switch restarts.
TEST_CASE("two hosts lose nothing in an outage", "[.two-hosts]") {
  constexpr uint16_t kPort = 7479;
  const char* other_host = std::getenv("RXE_PEER");
  REQUIRE(other_host != nullptr);
  const bool cuts = std::strcmp(host_address(), other_host) < 0;
  const uint64_t outage = number_or("WEFT_TEST_OUTAGE", 5);
  Actor actor({"FI_WEFT_PEER_TIMEOUT=" + std::to_string(outage + 5)}, {.port = kPort});
  const fi_addr_t peer = actor.index_of(with_host(other_host, kPort));
  const Operation series{.peer = peer, .size = 64, .tag = 2, .data = 1};
  meet(actor, peer, 1);
  if (cuts) {
    const std::string neighbour = std::string(other_host) + " dev eth0";
    run_ip("neigh replace " + neighbour + " lladdr 52:54:00:00:00:77");
    actor.post_series(series, 100);
    std::this_thread::sleep_for(std::chrono::seconds(outage));
    run_ip("neigh del " + neighbour);
  } else {
    CHECK(actor.receive_series(series, 100) == 100);
  }
  meet(actor, peer, 3);
  const fi_weft_counters counters = actor.counters();
  CHECK((counters.reconnections != 0 || on_iwarp()));  // TCP may outlast it
  CHECK(counters.unexpected_messages == 0);
  CHECK(actor.with([](Node& node) { return node.ledger.errors_without_context(); }) == 0);
}

// The first host has its packets go astray, and then takes its link down. That comes last, as its
// Soft-RoCE then makes no more connections, even to itself.
TEST_CASE("two hosts lose each other, meet again, and have their link go down", "[.two-hosts]") {
  constexpr uint16_t kPort = 7480;
  const char* other_host = std::getenv("RXE_PEER");
  REQUIRE(other_host != nullptr);
  const bool cuts = std::strcmp(host_address(), other_host) < 0;
  Actor actor({"FI_WEFT_PEER_TIMEOUT=3", "FI_WEFT_LINGER=3"}, {.port = kPort});
  const fi_addr_t peer = actor.index_of(with_host(other_host, kPort));
  const std::string neighbour = std::string(other_host) + " dev eth0";
  check_work_fails(actor, peer,
                   cuts ? "neigh replace " + neighbour + " lladdr 52:54:00:00:00:77" : "");
  if (cuts) {
    std::this_thread::sleep_for(6s);
    run_ip("neigh del " + neighbour);
  }
  check_work_fails(actor, peer, cuts ? "link set eth0 down" : "");
  if (!cuts) return;
  CHECK(actor.next_event().error == FI_ENETDOWN);
  run_ip("link set eth0 up");
  CHECK(actor.next_event().type == FI_NOTIFY);
}

// Each host sends until it has heard that the other too has seen an even cut.
TEST_CASE("both cables carry half of a large message", "[.two-cables]") {
  constexpr uint16_t kPort = 7481;
  constexpr size_t kSize = 1 << 20;
  const char* other_host = std::getenv("RXE_PEER");
  REQUIRE(other_host != nullptr);
  Actor actor({}, {.port = kPort});
  const fi_addr_t peer = actor.index_of(with_host(other_host, kPort));
  meet(actor, peer, 1);
  const auto exchange = [&](size_t size, uint64_t tag, uint64_t data) {
    const Ticket send = actor.post({Kind::kSend, peer, size, tag, 0, data});
    const Outcome received = actor.run({Kind::kReceive, peer, size, tag});
    REQUIRE((received.good() && actor.wait(send).good()));
    return received.data;
  };
  await("both hosts use both cables", [&] {
    const bool is_even = shares_of(actor, [&] { exchange(kSize, 2, 1); }) == Shares{50, 50};
    return exchange(8, 3, is_even ? 2 : 1) == 2 && is_even;
  });
}

}  // namespace weft::faults
