// Peers that do not answer: silent hosts, busy processes, and addresses where there is nobody.

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <cstring>

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"

namespace weft::faults {
namespace {

constexpr Milliseconds kTimeout = 1s;
constexpr Milliseconds kPastTimeout = 5 * kTimeout / 2;
const Environment kImpatient{"FI_WEFT_PEER_TIMEOUT=1"};

Environment fault_at_will(const std::string& fault) {
  return {"SOFTVERBS_FAULTS=" + fault + "=" + kAtWill, "FI_WEFT_LINGER=0"};
}

// Work that the peer's device has acknowledged, and that only its process can end.
std::vector<Ticket> post_waiting_work(Actor& actor, fi_addr_t peer, const Window& window) {
  return {actor.post({Kind::kSend, peer, kLarge, 1}),
          actor.post({Kind::kSend, peer, 8, 2, FI_MATCH_COMPLETE}),
          actor.post({.kind = Kind::kAdd, .peer = peer, .window = window})};
}

Address with_host(const char* host, uint16_t port) {
  in_addr parsed{};
  expect(inet_pton(AF_INET, host, &parsed) == 1, "a host is an IPv4 address");
  return Address::from_host(bytes_of(parsed), port);
}

void enter_empty_network() {
  expect(unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) == 0, "unshare works");
  const Fd any(socket(AF_INET, SOCK_DGRAM, 0), "socket");
  ifreq loopback{};
  std::strcpy(loopback.ifr_name, "lo");
  loopback.ifr_flags = IFF_UP;
  expect(ioctl(any.get(), SIOCSIFFLAGS, &loopback) == 0, "loopback comes up");
}

// No call may wait for the address: the attempt outlasts the test.
void check_calls_return(const Address& nobody) {
  Node rdm;
  const fi_addr_t peer = rdm.insert(nobody);
  for (const Kind kind : {Kind::kSend, Kind::kRead, Kind::kAdd}) {
    const Ticket ticket = rdm.post({kind, peer});
    expect(!rdm.ledger[ticket].good(), "nothing reaches the address");
  }
  Node msg({.type = FI_EP_MSG});
  const int result = fi_connect(msg.add_endpoint(), nobody.data(), nullptr, 0);
  expect(result == 0 || result == -FI_EHOSTUNREACH || result == -FI_ENETUNREACH,
         "fi_connect begins, or says why not");
}

void check_attempt_ends(const Address& nobody) {
  setenv("FI_WEFT_PEER_TIMEOUT", "1", 1);
  Node node;
  const Ticket send = node.post({Kind::kSend, node.insert(nobody)});
  expect(node.wait_for_all() < kPastTimeout && node.ledger[send].failed(),
         "the send fails in time");
}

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

TEST_CASE("a silent host is found while work is pending", "[verbs]") {
  Actor survivor(kImpatient);
  Actor bystander;
  Actor host(fault_at_will("silence"));
  const Ticket elsewhere = survivor.post({Kind::kSend, survivor(bystander), kLarge});
  survivor.post({Kind::kSend, survivor(host), kLarge});
  const Ticket last = survivor.post({Kind::kSend, survivor(host), 8, 0, FI_MATCH_COMPLETE});
  flush(survivor, host);
  trigger_fault(host);
  CHECK(survivor.with([](Node& node) {
    return await("the work ends", [&] { return node.drive(), node.ledger.pending() == 1; });
  }) < kTimeout + kTimeout / 2);
  CHECK(survivor.outcome(last - 1).failed());
  CHECK(survivor.outcome(last).failed());
  CHECK(survivor.run({Kind::kSend, survivor(host)}).failed());
  CHECK(bystander.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge}).good());
  CHECK(survivor.wait(elsewhere).good());
}

TEST_CASE("a receive fails if its large message is on a silent host", "[verbs]") {
  Actor survivor(kImpatient);
  Actor host(fault_at_will("silence"));
  host.post({Kind::kSend, host(survivor), kLarge});
  flush(host, survivor);
  trigger_fault(host);
  CHECK(survivor.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge}).failed());
}

// Each device falls silent at its third request, which a peer's RDMA read then shows.
TEST_CASE("the keep-alive runs only while work is pending, or a send is unconfirmed", "[verbs]") {
  const int greetings = on_iwarp() ? 1 : 0;
  const Environment environment{kImpatient[0],
                                "SOFTVERBS_FAULTS=silence=" + std::to_string(3 + greetings),
                                "FI_WEFT_LINGER=0"};
  Actor observer(kImpatient);
  Actor idle(environment);
  Actor waiting(environment);
  REQUIRE(idle.run({Kind::kSend, idle(observer), 8, 0, FI_DELIVERY_COMPLETE}).good());
  idle.post({Kind::kReceive, idle(observer)});
  CHECK(waiting.run({Kind::kSend, waiting(observer), 8, 0, FI_MATCH_COMPLETE}).failed());
  std::this_thread::sleep_for(kTimeout);
  CHECK(observer.run({.kind = Kind::kRead, .peer = observer(idle), .window = idle.window}).good());
}

// A stopped process stops soft0 too, while a NIC goes on answering.
TEST_CASE("a peer that is busy for longer than the timeout is not dead", "[nic]") {
  Actor busy({"FI_WEFT_RECEIVE_BUFFERS=64"});
  Actor impatient(kImpatient);
  Actor crowded(kImpatient);
  for (Actor* actor : {&impatient, &crowded}) REQUIRE(delivers(*actor, busy));
  busy.set_busy(true);
  if (!on_soft0()) busy.stop();
  const std::vector<Ticket> work = post_waiting_work(impatient, impatient(busy), busy.window);
  linger_a_little();
  const Operation series{.peer = crowded(busy), .tag = 3, .flags = FI_TRANSMIT_COMPLETE, .data = 1};
  crowded.post_series(series, 300);  // more than it has buffers for
  std::this_thread::sleep_for(kPastTimeout);
  CHECK(impatient.pending() == work.size());
  busy.resume();
  busy.set_busy(false);
  CHECK(busy.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 1}).good());
  CHECK(busy.run({Kind::kReceive, FI_ADDR_UNSPEC, 8, 2}).good());
  for (const Ticket ticket : work) CHECK(impatient.wait(ticket).good());
  CHECK(busy.receive_series(series, 300) == 300);
}

TEST_CASE("an attempt to connect to a stopped process ends after the timeout", "[nic]") {
  Actor caller(kImpatient);
  Actor stopped;
  stopped.stop();
  const Ticket send = caller.post({Kind::kSend, caller(stopped)});
  CHECK(caller.wait_for_all() < kPastTimeout);
  CHECK(caller.outcome(send).error == FI_ETIMEDOUT);
  stopped.resume();
  caller.with([peer = caller(stopped)](Node& node) {
    await("a later attempt succeeds",
          [&] { return node.run({.peer = peer, .flags = FI_DELIVERY_COMPLETE}).good(); });
  });
}

TEST_CASE("a port that goes down is reported on the EQ", "[verbs]") {
  const bool on_domain = GENERATE(false, true);
  Actor actor(fault_at_will("port_down"));
  actor.with([=](Node& node) {
    if (!on_domain) return;
    fi_eq_attr attr{};
    succeed(fi_eq_open(node.fabric, &attr, &node.eq, nullptr), "fi_eq_open");
    node.objects.all.insert(node.objects.all.begin() + 1, &node.eq->fid);
    succeed(fi_domain_bind(node.domain, &node.eq->fid, 0), "fi_domain_bind");
  });
  REQUIRE(!actor.poll_event());
  trigger_fault(actor);
  const Event event = actor.next_event();
  CHECK((event.error != 0 || event.type == FI_NOTIFY));
  CHECK(actor.with([=](Node& node) {
    return event.about == &node.domain->fid || (!on_domain && event.about == &node.ep->fid);
  }));
}

// The addresses are reserved for documentation. On a NIC this runs only in the VM, which has no way
// out: the first is on its subnet, and it has no route to the second.
TEST_CASE("no call blocks on an unreachable address", "[nic]") {
  REQUIRE((on_soft0() || std::getenv("RXE_ADDR") != nullptr));
  Process process({"FI_WEFT_PEER_TIMEOUT=3600", "FI_WEFT_LINGER=0"});
  if (on_soft0()) process.call([](Resident& /*none*/) { enter_empty_network(); });
  const Address nobody = with_host(GENERATE("198.51.100.77", "203.0.113.1"), 7);
  process.call([=](Resident& /*none*/) { check_calls_return(nobody); });
  process.call([=](Resident& /*none*/) { check_attempt_ends(nobody); });
}

// Both hosts of `rxe-vm --two-hosts` run this. The sender's packets go astray for
// WEFT_TEST_OUTAGE seconds, as when a switch restarts.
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

// So do they this. The first has its packets go astray, and then takes
// its link down. That comes last, as its Soft-RoCE then makes no more connections, even to itself.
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

}  // namespace weft::faults
