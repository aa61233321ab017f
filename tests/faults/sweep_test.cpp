// Fails the Nth call, for each kind of call and every N that a tour of the provider reaches.

#include <sys/resource.h>

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"
#include "tests/faults/usage.hpp"

namespace weft::faults {
namespace {

constexpr size_t kLockable = 16 << 20;
// So many calls in a row may fail without any sign, as weft has another way or no longer cares.
constexpr size_t kMostUnnoticed = 6;

// An operation may fail, which ends the tour. It must not hang, or succeed with wrong data.
void require_success(const Outcome& outcome) {
  expect(outcome.intact, "what succeeded is intact");
  succeed(-outcome.error, "an operation");
}

Outcome wait_with(Node& node, Ticket ticket, Node& other) {
  await("an operation ends",
        [&] { return other.drive(), node.drive(), node.ledger[ticket].ended; });
  return node.ledger[ticket];
}

// Every send is confirmed, so that its receive cannot be left waiting.
void exchange(Node& from, Node& to, Operation send) {
  const Ticket receive = to.post({Kind::kReceive, FI_ADDR_UNSPEC, send.size});
  if (to.ledger[receive].ended) require_success(to.ledger[receive]);
  require_success(wait_with(from, from.post(send), to));
  require_success(wait_with(to, receive, from));
}

void access_all_ways(Node& from, Node& to, fi_addr_t peer) {
  for (const size_t size : {size_t{8}, size_t{10000}}) {
    for (const Kind kind : {Kind::kWrite, Kind::kRead}) {
      const Operation access{
          .kind = kind, .peer = peer, .size = size, .data = 5, .window = to.window};
      require_success(wait_with(from, from.post(access), to));
    }
  }
}

void tour_rdm() {
  Node direct;
  Node serving({.served = true, .automatic = true});
  const fi_addr_t there = direct.insert(serving.name());
  const fi_addr_t back = serving.insert(direct.name());
  require_success(direct.run({Kind::kInject, there, 8, 1}));
  exchange(direct, serving, {Kind::kSend, there, 8, 0, FI_TRANSMIT_COMPLETE});
  exchange(serving, direct, {Kind::kSend, back, 4000, 0, FI_MATCH_COMPLETE});
  exchange(direct, serving, {Kind::kSend, there, kLarge});
  access_all_ways(direct, serving, there);
  access_all_ways(serving, direct, back);
  const Operation add{.kind = Kind::kAdd, .peer = back, .window = direct.window};
  require_success(wait_with(serving, serving.post(add), direct));
}

void await_either(Node& client, Node& server, Node& wanted, uint32_t type) {
  await("a connection is made, or fails", [&] {
    const std::optional<Event> event = wanted.poll_event();
    const bool refused = &wanted == &server && type == FI_CONNREQ && client.poll_event();
    succeed(refused || (event && event->type != type) ? -FI_ECONNABORTED : 0, "connecting");
    return event.has_value();
  });
}

void tour_msg() {
  Node client({.type = FI_EP_MSG});
  Node server({.type = FI_EP_MSG});
  client.connect(server.listen());
  await_either(client, server, server, FI_CONNREQ);
  server.accept();
  await_either(client, server, client, FI_CONNECTED);
  await_either(client, server, server, FI_CONNECTED);
  exchange(client, server, {.size = 8});
  exchange(server, client, {.size = kLarge});
  access_all_ways(client, server, 0);
  succeed(fi_shutdown(client.ep, 0), "fi_shutdown");
}

// A short queue, as each of its buffers is a call to fail.
void tour_datagrams() {
  Node node({.type = FI_EP_DGRAM, .receives = 8});
  const Ticket receive = node.post({Kind::kReceive});
  require_success(node.run({Kind::kSend, node.insert(node.name()), 8, 0, FI_TRANSMIT_COMPLETE}));
  require_success(node.wait(receive));
}

using Tour = void (*)();

// Only a failure that libfabric reported is a runtime_error.
bool completes(Tour tour) {
  try {
    return tour(), true;
  } catch (const std::runtime_error& /*failure*/) {
    return false;
  }
}

// A fault that was not reached may still be to come, once.
bool completes_at_last(Tour tour) {
  const bool at_first = completes(tour);
  return at_first || completes(tour);
}

// With soft0's limit on locked memory, this fits only if nothing else is registered.
void register_all_that_is_allowed() {
  Node node({.type = FI_EP_MSG, .window = 0});
  const Mapping all(kLockable);
  // On iWARP the domain has its scratch page.
  node.objects.open<fid_mr>("registering up to the limit", [&](auto out) {
    return fi_mr_reg(node.domain, all.data(), all.size() - (on_iwarp() ? getpagesize() : 0),
                     FI_REMOTE_READ, 0, 2, 0, out, nullptr);
  });
}

struct Aftermath {
  bool completed = false;
  Usage before;
  Usage after;
  ptrdiff_t heap_growth = 0;
};

// `spare` descriptors may be opened during the tour, or any number if it is zero.
Aftermath take_tour(Tour tour, size_t spare) {
  Aftermath result{.before = Usage::now(), .heap_growth = -heap_bytes()};
  rlimit plenty{};
  getrlimit(RLIMIT_NOFILE, &plenty);
  const rlimit few{result.before.descriptors + spare, plenty.rlim_max};
  if (spare != 0) setrlimit(RLIMIT_NOFILE, &few);
  result.completed = completes(tour);
  setrlimit(RLIMIT_NOFILE, &plenty);
  expect(completes_at_last(tour), "the tour works afterwards");
  expect(completes_at_last(register_all_that_is_allowed), "no registration is left");
  result.after = settled(result.before);
  result.heap_growth += heap_bytes();
  return result;
}

struct Trial {
  Aftermath aftermath;
  bool noticed = false;
};

Trial run_trial(Tour tour, const std::string& fault, size_t number) {
  const bool descriptors = fault == "descriptors";
  const std::string item =
      descriptors || number == 0 ? "" : "," + fault + "=" + std::to_string(number);
  Process process({"SOFTVERBS_FAULTS=memlock=" + std::to_string(kLockable) + item,
                   "FI_WEFT_RECEIVE_BUFFERS=64", "FI_WEFT_PEER_TIMEOUT=2", "FI_WEFT_LINGER=10"});
  const Aftermath aftermath =
      process.call([=](Resident& /*none*/) { return take_tour(tour, descriptors ? number : 0); });
  CHECK(process.count_in_log("FI_WEFT_LINGER") == 0);
  return {aftermath, !aftermath.completed || process.count_in_log(":weft:") != 0};
}

// What a process allocates once, and keeps, is the same with a fault as without.
void sweep(Tour tour) {
  const Trial faultless = run_trial(tour, "", 0);
  REQUIRE(!faultless.noticed);
  for (const std::string fault : {"alloc_pd", "reg_mr", "create_cq", "create_srq", "create_qp",
                                  "post_send", "post_recv", "qp_error", "descriptors"}) {
    size_t last_noticed = 0;
    for (size_t number = 1; number <= last_noticed + kMostUnnoticed; ++number) {
      CAPTURE(fault, number);
      const Trial trial = run_trial(tour, fault, number);
      CHECK(trial.aftermath.after == trial.aftermath.before);
      CHECK(trial.aftermath.heap_growth <= faultless.aftermath.heap_growth + heap_noise());
      if (trial.noticed) last_noticed = number;
    }
    CAPTURE(fault);
    CHECK(
        (last_noticed != 0 || (fault == "create_srq" && (tour != tour_rdm || !shares_receives()))));
  }
}

}  // namespace

TEST_CASE("a failed call on RDM leaves nothing behind", "[sweep][verbs]") { sweep(tour_rdm); }
TEST_CASE("a failed call on MSG leaves nothing behind", "[sweep]") { sweep(tour_msg); }
TEST_CASE("a failed call on DGRAM leaves nothing behind", "[sweep]") {
  if (!lacks_datagrams()) sweep(tour_datagrams);
}

// rdma-core keeps its devices open once it has used them, so the first tour does not count.
TEST_CASE("closing returns descriptors, threads, memory and pinned pages", "[nic]") {
  const Tour tour = GENERATE(Tour{tour_rdm}, Tour{tour_msg}, Tour{tour_datagrams});
  if (tour == tour_datagrams && on_iwarp()) return;
  Process process;
  const Aftermath result = process.call([=](Resident& /*none*/) {
    size_t threads = 0;  // ThreadSanitizer starts one of its own with the first
    std::thread([&] { threads = Usage::now().threads - 1; }).join();
    tour();
    await("the threads end", [&] { return Usage::now().threads == threads; });
    return take_tour(tour, 0);
  });
  CHECK(result.completed);
  CHECK(result.after == result.before);
  CHECK(result.heap_growth <= heap_noise());
}

}  // namespace weft::faults
