// Hosts with several ports: which are used, how transfers are shared, and what a failed one costs.

#include <infiniband/verbs.h>
#include <rdma/fi_rma.h>

#include <cstring>

#include "tests/faults/switchboard.hpp"
#include "util/deadline.hpp"

namespace weft::faults {
namespace {

using Nics = std::vector<std::string>;

constexpr size_t kHuge = 4 << 20;
constexpr Shape kWide{.window = kHuge, .order = FI_ORDER_SAS | FI_ORDER_RMA_RAW};
const Nics kTwo{"25", "25"};
const Nics kFour{"25", "25", "25", "25"};

// Side links and keys are asked for by the first transfers, and come in their own time. Nor
// does a receiver wait for the keys of a sender that has lost its CPU since it announced a message.
Shares settled_shares(Actor& actor, const Shares& wanted, const std::function<void()>& transfer) {
  Shares shares;
  for (const Deadline end(20s); shares != wanted && !end.passed();)
    shares = shares_of(actor, transfer);
  return shares;
}

void await_failover(Actor& actor) {
  await("the peer is on the other port", [&] {
    const std::vector<stat_wire::Port> ports = ports_of(actor);
    return ports.at(0).links == 0 && ports.at(1).links == 1;
  });
}

struct Hosts {
  Hosts(const Nics& first, const Nics& second, const Environment& more = {})
      : a(board.host(1, first, more), kWide), b(board.host(2, second), kWide) {}

  void send() { REQUIRE(delivers(a, b, kHuge)); }
  void write_and_read() {
    Operation access{Kind::kWrite, a(b), kHuge, 0, 0, ++pattern, 0, false, b.window};
    const Ticket write = a.post(access);
    access.kind = Kind::kRead;
    REQUIRE((a.run(access).good() && a.wait(write).good()));
  }
  bool sends_share(const Shares& wanted) {
    return settled_shares(b, wanted, [this] { send(); }) == wanted;
  }
  bool rma_shares(const Shares& wanted) {
    return settled_shares(a, wanted, [this] { write_and_read(); }) == wanted;
  }

  Switchboard board;
  Actor a;
  Actor b;
  uint64_t pattern = 0;
};

struct Listed {
  std::array<char, 8> device;
  size_t speed;
};

std::array<Listed, 8> list_offers(Resident& /*none*/) {
  const OwnedInfo hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = FI_EP_RDM;
  hints->fabric_attr->prov_name = strdup("weft");
  fi_info* found = nullptr;
  succeed(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found), "fi_getinfo");
  const OwnedInfo all(found, fi_freeinfo);
  std::array<Listed, 8> listed{};
  for (size_t i = 0; found != nullptr && i < listed.size(); found = found->next, ++i) {
    std::string_view(found->domain_attr->name).copy(listed[i].device.data(), 7);
    listed[i].speed = found->nic->link_attr->speed;
  }
  return listed;
}

// No host has a NUMA node 999, so that is farther than any.
TEST_CASE("active ports are listed, the fastest first, and among equals the nearest", "[verbs]") {
  const Switchboard board;
  board.fail(1, 4, "down");
  Process process(board.host(1, {"2", "100:999", "100", "200:999", "400"}));
  const std::array<Listed, 8> listed =
      process.call([](Resident& none) { return list_offers(none); });
  std::string names;
  for (const Listed& one : std::span(listed).first(5))
    names += std::string(one.device.data()) + " ";
  CHECK(names == "soft4 soft3 soft2 soft1 soft0 ");
  CHECK(listed[0].speed == 200'000'000'000);
}

TEST_CASE("large messages and RMA are shared among the ports by their speeds", "[verbs]") {
  using Row = std::tuple<Nics, Nics, Shares, Shares>;
  const auto [first, second, at_first, at_second] = GENERATE(values<Row>({
      {kTwo, kTwo, {50, 50}, {50, 50}},
      {kFour, kFour, {25, 25, 25, 25}, {25, 25, 25, 25}},
      {{"8", "2"}, {"8", "2"}, {80, 20}, {80, 20}},
      {{"2", "8"}, {"8", "8"}, {20, 80}, {20, 80}},
      {kFour, kTwo, {50, 50, 0, 0}, {50, 50}},
      {Nics(5, "25"), Nics(5, "25"), {25, 25, 25, 25, 0}, {25, 25, 25, 25, 0}},
  }));
  Hosts hosts(first, second);
  CHECK(hosts.sends_share(at_second));
  CHECK(settled_shares(hosts.a, at_first, [&] { hosts.send(); }) == at_first);
  hosts.b.set_busy(true);
  CHECK(hosts.rma_shares(at_first));
  CHECK(hosts.a.count_in_log(":weft:") + hosts.b.count_in_log(":weft:") == 0);
}

TEST_CASE("a port that is far, slow or not allowed gets no share, unless it is named", "[verbs]") {
  using Row = std::tuple<Nics, std::string, Shares>;
  const auto [nics, setting, shares] = GENERATE(values<Row>({
      {{"25", "25:999", "25"}, "FI_WEFT_PORTS=", {50, 0, 50}},
      {{"25", "4", "25"}, "FI_WEFT_PORTS=", {50, 0, 50}},
      {{"25", "25:999", "25"}, "FI_WEFT_DEVICE=soft1,soft2", {50, 50, 0}},
      {{"25", "25", "25"}, "FI_WEFT_PORTS=2", {50, 50, 0}},
      {{"25", "25", "25"}, "FI_WEFT_PORTS=1", {100, 0, 0}},
      {{"25", "25", "25"}, "FI_WEFT_DEVICE=soft1", {100, 0, 0}},
  }));
  CAPTURE(setting, nics);
  Hosts hosts(nics, Nics(3, "25"), {setting});
  CHECK(hosts.sends_share(shares));
  linger_a_little();
  CHECK(hosts.sends_share(shares));
  const std::vector<stat_wire::Port> ports = ports_of(hosts.b);
  for (size_t i = 0; i < shares.size(); ++i) CHECK((ports.at(i).links == 0) == (shares[i] == 0));
}

TEST_CASE("a second port is used although the kernel overlooks ARP's reply", "[verbs]") {
  Hosts hosts(kTwo, kTwo, {"SOFTVERBS_FAULTS=missed_arp=1000"});
  CHECK(hosts.sends_share({50, 50}));
}

TEST_CASE("transfers that would not gain make no link on another port", "[verbs]") {
  Hosts hosts(kTwo, kTwo);
  for (int i = 0; i < 3; ++i) REQUIRE(delivers(hosts.a, hosts.b, kLarge));
  linger_a_little();
  REQUIRE(delivers(hosts.b, hosts.a, kLarge));
  for (Actor* actor : {&hosts.a, &hosts.b})
    CHECK((ports_of(*actor).at(0).links == 1 && ports_of(*actor).at(1).links == 0));
}

TEST_CASE("endpoints whose names are on different subnets reach each other", "[verbs]") {
  const Switchboard board;
  Actor a(board.host(1, kTwo, {}, 0), kWide);
  Actor b(board.host(2, GENERATE(Nics(kTwo), Nics{"100", "2"}), {}, 1), kWide);
  const Ticket directed = b.post({Kind::kReceive, b(a), 8, 5});
  CHECK(a.run({Kind::kSend, a(b), 8, 5}).good());
  CHECK(b.wait(directed).good());
  a.set_busy(true);
  Operation access{Kind::kWrite, b(a), 1000, 0, 0, 3, 0, false, a.window};
  CHECK(b.run(access).good());
  access.kind = Kind::kRead;
  CHECK(b.run(access).good());
  CHECK(b.counters().connections == 1);
}

TEST_CASE("when a port fails amid transfers, nothing is lost, and it is used again", "[verbs]") {
  using Row = std::tuple<std::string, int, int>;
  const auto [how, host, port] = GENERATE(values<Row>({{"down", 1, 0},
                                                       {"down", 2, 0},
                                                       {"down", 2, 1},
                                                       {"gone", 1, 0},
                                                       {"cut", 2, 0},
                                                       {"cut", 1, 1}}));
  CAPTURE(how, host, port);
  Hosts hosts({"2", "2"}, {"2", "2"});
  auto& [board, a, b, pattern] = hosts;
  REQUIRE((hosts.sends_share({50, 50}) && hosts.rma_shares({50, 50})));
  const Operation large{.peer = a(b), .size = kHuge, .tag = 1, .data = 1};
  const Operation small{.peer = a(b), .tag = 2, .data = 1};
  const Operation add{.kind = Kind::kAdd, .peer = b(a), .window = a.window};
  Operation access{Kind::kWrite, a(b), kHuge, 0, 0, 77, 0, false, b.window};
  const Ticket first_large = b.post_series({Kind::kReceive, FI_ADDR_UNSPEC, kHuge, 1}, 6);
  const Ticket first = a.post_series(large, 6);
  a.post(access);
  access.kind = Kind::kRead;
  a.post(access);
  a.post_series(small, 200);
  board.fail(host, port, how);
  const Ticket first_add = b.post_series(add, 50);
  CHECK(b.receive_series(small, 200) == 200);
  a.wait_for_all();
  b.wait_for_all();
  for (size_t i = 0; i < 208; ++i) REQUIRE(a.outcome(first + i).good());
  for (size_t i = 0; i < 6; ++i)
    REQUIRE((b.outcome(first_large + i).good() && b.outcome(first_large + i).data == 1 + i));
  for (size_t i = 0; i < 50; ++i)
    REQUIRE((b.outcome(first_add + i).good() && b.outcome(first_add + i).data == i));
  const Shares survivor = port == 0 ? Shares{0, 100} : Shares{100, 0};
  CHECK((hosts.sends_share(survivor) && hosts.rma_shares(survivor)));
  CHECK(a.counters().errors + b.counters().errors == 0);
  if (how == "gone") return;
  board.restore_all();
  CHECK((hosts.sends_share({50, 50}) && hosts.rma_shares({50, 50})));
}

TEST_CASE("after failover RMA needs nothing of the target, and its keys still die", "[verbs]") {
  Hosts hosts(kTwo, kTwo);
  auto& [board, a, b, pattern] = hosts;
  REQUIRE(delivers(a, b));
  b.set_busy(true);
  board.fail(2, 0, "down");
  await_failover(a);
  hosts.write_and_read();
  const Operation write{Kind::kWrite, a(b), 8, 0, 0, 1, 0, false, b.window};
  Operation unknown = write;
  unknown.window.key ^= uint64_t{1} << 40;
  const uint64_t reconnections = a.counters().reconnections;
  CHECK(a.run(unknown).error == FI_EACCES);
  CHECK((a.run(write).good() && a.counters().reconnections == reconnections));
  b.with([](Node& node) {
    node.objects.close(*std::ranges::find(node.objects.all, size_t{FI_CLASS_MR}, &fid::fclass));
  });
  CHECK(a.run(write).error == FI_EACCES);
  b.set_busy(false);
  CHECK(delivers(a, b));
}

TEST_CASE("a large region is reached after failover too", "[verbs]") {
  const Switchboard board;
  Actor a(board.host(1, kTwo));
  Actor b(board.host(2, kTwo), {.window = 64 << 20});
  REQUIRE(delivers(a, b));
  board.fail(2, 0, "down");
  await_failover(a);
  CHECK(a.run({Kind::kRead, a(b), 8, 0, 0, 0, 0, false, b.window.at(60 << 20)}).good());
  CHECK(ports_of(a).at(1).bytes_in == 8);
}

TEST_CASE("a first connection leaves from another port if its own is cut", "[verbs]") {
  const Switchboard board;
  Actor a(board.host(1, kTwo,
                     {"SOFTVERBS_NICS=127.1.0.1/24:25,127.1.0.9/24:25", "FI_WEFT_PEER_TIMEOUT=9"}));
  Actor b(board.host(2, {"25"}));
  board.fail(1, 0, "cut");
  CHECK(delivers(a, b));
  CHECK(delivers(b, a));
}

// Their offers are on a rail that has no read to wait for.
TEST_CASE("striped messages that are never read do not hold up their sender", "[verbs]") {
  const Switchboard board;
  Actor a(board.host(1, kTwo), kWide);
  Actor b(board.host(2, kTwo, {"FI_WEFT_RECEIVE_BUFFERS=64"}), kWide);
  const Shares even{50, 50};
  REQUIRE(settled_shares(b, even, [&] { REQUIRE(delivers(a, b, kHuge)); }) == even);
  const uint64_t before = ports_of(a).at(1).bytes_out;
  for (int i = 0; i < 200; ++i) {
    const Ticket receive = b.post({Kind::kReceive, FI_ADDR_UNSPEC, 0});
    REQUIRE(a.run({Kind::kSend, a(b), 200000}).good());
    REQUIRE(b.wait(receive).error == FI_ETRUNC);
  }
  CHECK(ports_of(a).at(1).bytes_out - before > 10'000'000);
}

TEST_CASE("a port that goes down is left at once, even while the application computes", "[verbs]") {
  Hosts hosts(kTwo, kTwo);
  REQUIRE(delivers(hosts.a, hosts.b));
  hosts.a.set_busy(true);
  hosts.board.fail(1, 0, "down");
  await_failover(hosts.b);
  hosts.a.set_busy(false);
  CHECK(delivers(hosts.a, hosts.b));
  CHECK(hosts.a.count_in_log("after this: Network is down") == 1);
}

TEST_CASE("an EQ hears of each port, and has an error only for the last", "[verbs]") {
  const Switchboard board;
  Actor actor(board.host(1, kTwo));
  board.fail(1, 1, "down");
  CHECK(actor.next_event().data == (uint64_t{1} << 32 | IBV_EVENT_PORT_ERR));
  CHECK((ports_of(actor).at(0).is_up != 0 && ports_of(actor).at(1).is_up == 0));
  board.fail(1, 0, "down");
  CHECK(actor.next_event().error == FI_ENETDOWN);
  board.restore_all();
  CHECK(static_cast<uint32_t>(actor.next_event().data) == IBV_EVENT_PORT_ACTIVE);
}

TEST_CASE("a peer with several ports that has died is known to be gone", "[verbs]") {
  Hosts hosts(kTwo, kTwo, {"FI_WEFT_PEER_TIMEOUT=3600"});
  REQUIRE(hosts.sends_share({50, 50}));
  const Ticket send = hosts.a.post({Kind::kSend, hosts.a(hosts.b), kHuge});
  hosts.b.kill();
  CHECK(hosts.a.wait(send).error == FI_ECONNRESET);
}

// The seconds that an RMA of 16 MiB takes, in a stream of them.
double seconds_for_rma(const Nics& nics, bool writes) {
  constexpr size_t kSize = 16 << 20;
  const Switchboard board;
  const Shape shape{.window = kSize, .order = FI_ORDER_RMA_RAW};
  Actor a(board.host(1, nics), shape);
  Actor b(board.host(2, nics), shape);
  b.set_busy(true);
  return a.with([=, peer = a(b), to = b.window](Node& node) {
    const auto stream = [&](int count) {
      const auto start = std::chrono::steady_clock::now();
      void* own = node.memory.data();
      for (int i = 0; i < count; ++i) {
        succeed(writes ? fi_write(node.ep, own, kSize, nullptr, peer, to.address, to.key, nullptr)
                       : fi_read(node.ep, own, kSize, nullptr, peer, to.address, to.key, nullptr),
                "RMA");
      }
      fi_cq_tagged_entry entry{};
      const Deadline end(kPatience);
      for (int left = count; left != 0; left -= fi_cq_read(node.cq, &entry, 1) == 1 ? 1 : 0)
        expect(!end.passed(), "RMA ends");
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
             count;
    };
    for (int i = 0; i < 5; ++i) stream(1);
    return stream(20);
  });
}

// These two are benchmarks: weft-faults '[ports-bench]'
TEST_CASE("the bandwidth of RMA, over that of the fastest port alone", "[.ports-bench]") {
  const Nics nics = GENERATE(Nics(2, "2"), Nics(4, "2"), Nics{"8", "2"});
  const auto gain = [&](bool writes) {
    return seconds_for_rma({nics[0]}, writes) / seconds_for_rma(nics, writes);
  };
  printf("%zu ports, from %s to %s Gb/s: writes %.2f, reads %.2f\n", nics.size(), nics[0].c_str(),
         nics.back().c_str(), gain(true), gain(false));
}

TEST_CASE("the time for which traffic stands still when a port fails", "[.ports-bench]") {
  const std::string how = GENERATE("down", "cut");
  const int host = GENERATE(1, 2);
  const int port = GENERATE(0, 1);
  std::chrono::duration<double> longest{};
  for (int round = 0; round < 5; ++round) {
    Hosts hosts(kTwo, kTwo);
    REQUIRE(hosts.sends_share({50, 50}));
    std::this_thread::sleep_for(round * 83ms);
    const auto start = std::chrono::steady_clock::now();
    hosts.board.fail(host, port, how);
    std::this_thread::sleep_for(5ms);
    hosts.send();
    longest = std::max<decltype(longest)>(longest, std::chrono::steady_clock::now() - start);
  }
  printf("port %d of the %s is %s: at most %.2f s\n", port, host == 1 ? "sender" : "receiver",
         how.c_str(), longest.count());
}

}  // namespace
}  // namespace weft::faults
