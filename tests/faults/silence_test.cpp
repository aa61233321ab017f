// Peers that do not answer: silent hosts, busy processes, and addresses where there is nobody.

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

}  // namespace weft::faults
