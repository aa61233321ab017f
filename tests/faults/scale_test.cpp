// Many addresses, peers and clients.

#include "tests/faults/crowd.hpp"
#include "tests/faults/device.hpp"
#include "tests/faults/usage.hpp"
#include "util/deadline.hpp"

namespace weft::faults {
namespace {

// Each is a new endpoint at a new address, which the server answers and then forgets.
void visit(Node& clients, fi_addr_t server, uint16_t port) {
  static_cast<sockaddr_in*>(clients.info->src_addr)->sin_port = htons(port);
  clients.add_endpoint();
  expect(clients.run({Kind::kSend, server, 8, 0, 0, port}).good(), "a request is sent");
  expect(clients.run({Kind::kReceive}).good(), "a request is answered");
  clients.objects.close(&clients.ep->fid);
  clients.ledger.forget();
}

void serve_visitor(Node& server) {
  const Outcome request = server.run({Kind::kReceive});
  fi_addr_t index = server.insert(server.name().with_port(static_cast<uint16_t>(request.data)));
  expect(server.run({Kind::kSend, index}).good(), "an answer is sent");
  succeed(fi_av_remove(server.av, &index, 1, 0), "fi_av_remove");
  server.ledger.forget();
}

// The ports are below those that soft0 or the kernel hand out.
void come_and_go(Actor& clients, Actor& server, int first, int count) {
  constexpr int kFirstPort = 10000;
  for (int next = first; next < first + count; next += 100) {
    server.start([](Resident& resident) {
      for (int i = 0; i < 100; ++i) serve_visitor(*resident.node);
    });
    clients.with([next, index = clients(server)](Node& node) {
      for (int i = 0; i < 100; ++i)
        visit(node, index, static_cast<uint16_t>(kFirstPort + next + i));
    });
    server.finish();
  }
}

double microseconds_of_ping_pong(Actor& hub, Actor& partner) {
  constexpr int kRounds = 20000;
  const auto play = [](Node& node, fi_addr_t peer, bool serves) {
    const auto start = std::chrono::steady_clock::now();
    const Deadline deadline(kPatience);
    fi_cq_tagged_entry entry{};
    for (int i = 0; i < kRounds; ++i) {
      succeed(fi_recv(node.ep, &entry.data, 8, nullptr, FI_ADDR_UNSPEC, nullptr), "fi_recv");
      if (serves) succeed(fi_inject(node.ep, &start, 8, peer), "fi_inject");
      for (unsigned polls = 1; fi_cq_read(node.cq, &entry, 1) != 1; ++polls) {
        if (polls % 4096 == 0) expect(!deadline.passed(), "the ball comes back");
      }
      if (!serves) succeed(fi_inject(node.ep, &start, 8, peer), "fi_inject");
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start);
  };
  const fi_addr_t there = hub(partner);
  partner.start(
      [=, back = partner(hub)](Resident& resident) { play(*resident.node, back, false); });
  const double time = hub.with([=](Node& node) { return play(node, there, true).count(); });
  partner.finish();
  return time / kRounds / 2;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

// The addresses are never sent to. A send to the last entry makes the endpoint's own index.
TEST_CASE("an AV entry costs at most 64 bytes", "[figures]") {
  constexpr uint32_t kCount = 1000000;
  Actor actor;
  const ptrdiff_t before = heap_of(actor);
  actor.with([](Node& node) {
    for (uint32_t i = 1; i < kCount; ++i) {
      node.insert(Address::from_host(bytes_of(htonl(INADDR_LOOPBACK + i)), 7));
    }
  });
  const ptrdiff_t inserted = heap_of(actor) - before;
  REQUIRE(actor(actor) == kCount - 1);
  REQUIRE(delivers(actor, actor));
  const ptrdiff_t used = heap_of(actor) - before;
  printf("AV entry: %.1f bytes, and %.1f in use\n", static_cast<double>(inserted) / kCount,
         static_cast<double>(used) / kCount);
  CHECK(inserted >= kCount * ptrdiff_t{6});
  CHECK(used <= kCount * ptrdiff_t{64});
}

// On a NIC the figure includes what rdma-core allocates for the queue pair.
TEST_CASE("a connected peer costs at most 4 KiB beyond its queue pair", "[figures][nic]") {
  if (lacks_shared_receives()) return;
  const size_t count = number_or("WEFT_TEST_PEERS", 100);
  const ptrdiff_t queue_pair = on_soft0() && !through_shared_memory() ? soft_queue_pair_bytes() : 0;
  const Crowd crowd(count + 1);
  Actor hub;
  const fi_addr_t first = crowd.introduce_to(hub);
  connect_all(hub, first, 1);
  // The pool of operations grows with those that are outstanding, which is no cost of a peer.
  hub.with([=](Node& node) {
    std::vector<Ticket> receives(count);
    for (Ticket& receive : receives) receive = node.post({Kind::kReceive});
    for (const Ticket receive : receives) node.ledger.cancel(node.ep, receive);
    node.wait_for_all();
    node.ledger.forget();
  });
  const ptrdiff_t before = heap_of(hub);
  const Usage usage = usage_of(hub);
  const double seconds = connect_all(hub, first + 1, count);
  const ptrdiff_t each = (heap_of(hub) - before) / static_cast<ptrdiff_t>(count) - queue_pair;
  printf("%zu peers: connected in %.3f s; %td bytes each, and %td in the queue pair\n", count,
         seconds, each, queue_pair);
  CHECK(each > 0);
  CHECK(each <= 4096);
  CHECK(usage_of(hub).pinned_kilobytes == usage.pinned_kilobytes);
}

TEST_CASE("64 ranks connect to each other at once") {
  constexpr size_t kRanks = 64;
  std::deque<Actor> ranks;
  std::array<Address, kRanks> names;
  for (Address& name : names) {
    name = ranks.emplace_back(kFrugal).name;
    ranks.back().set_busy(true);
  }
  const auto start = std::chrono::steady_clock::now() + 200ms;
  for (size_t me = 0; me < kRanks; ++me) {
    ranks[me].start([=](Resident& resident) {
      Node& node = *resident.node;
      for (const Address& name : names) node.insert(name);
      std::this_thread::sleep_until(start);
      for (size_t i = 0; i < kRanks; ++i) node.post({Kind::kSend, i, 8, 0, 0, me + 1});
      for (size_t i = 0; i < kRanks; ++i) {
        const Outcome outcome = node.run({Kind::kReceive, i});
        expect(outcome.good() && outcome.data == i + 1, "each rank's message arrives");
      }
      node.wait_for_all();
    });
  }
  for (Actor& rank : ranks) CHECK_NOTHROW(rank.finish());
  printf("64 ranks: %.2f s\n",
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

TEST_CASE("5,000 clients coming and going leave memory and descriptors level", "[figures]") {
  constexpr int kWarmUp = 200;
  constexpr int kClients = 5000;
  Actor server;
  Actor clients(kFrugal);
  flush(server, server);  // the device opens some things at its first connection
  linger_a_little();      // and some profiles have a timer until that is established
  const Usage idle = usage_of(server);
  const auto settle = [&] {
    REQUIRE(settled(idle, [&] { return usage_of(server); }) == idle);
    return heap_of(server);
  };
  come_and_go(clients, server, 0, kWarmUp);
  const ptrdiff_t before = settle();
  come_and_go(clients, server, kWarmUp, kClients);
  const ptrdiff_t growth = settle() - before;
  printf("%d clients: the server grew by %td bytes\n", kClients, growth);
  CHECK(growth < ptrdiff_t{8} * kClients + heap_noise());
  CHECK(server.count_in_log(":weft:") == 0);
}

// A connection has shared mappings on soft0 and on rxe0 alike.
TEST_CASE("idle connections are closed past FI_WEFT_CONNECTIONS, and reopened unseen", "[nic]") {
  const size_t count = on_soft0() ? 12 : 4;
  Actor hub({"FI_WEFT_CONNECTIONS=2"});
  std::deque<Actor> peers(count);
  const Ticket unmatched = hub.post({Kind::kSend, hub(peers[0]), kLarge, 1, 0, 9});
  for (size_t i = 0; i < 2; ++i) REQUIRE(delivers(hub, peers[i]));
  const size_t with_two = usage_of(hub).shared_mappings;
  for (uint64_t round = 0; round < 5; ++round) {
    for (Actor& peer : peers) {
      hub.post_series({Kind::kInject, hub(peer), 8, 2, 0, 1 + 10 * round}, 10);
      peer.post_series({Kind::kInject, peer(hub), 8, 3 + hub(peer), 0, 1 + 10 * round}, 10);
      REQUIRE((round % 2 == 0 ? delivers(hub, peer) : delivers(peer, hub, kLarge)));
    }
  }
  hub.with([=](Node& node) {
    await("idle connections close",
          [&] { return node.drive(), Usage::now().shared_mappings <= with_two; });
  });
  for (Actor& peer : peers) {
    CHECK(peer.receive_series({.tag = 2, .data = 1}, 50) == 50);
    CHECK(hub.receive_series({.tag = 3 + hub(peer), .data = 1}, 50) == 50);
    INFO(peer.log());
    CHECK(peer.log().empty());
  }
  CHECK(peers[0].run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 1}).good());
  CHECK(hub.wait(unmatched).good());
  INFO(hub.log());
  CHECK(hub.log().empty());
  CHECK(!hub.poll_event());
}

TEST_CASE("an inject that finds its connection closing leaves without another call") {
  Actor hub({"FI_WEFT_CONNECTIONS=1"});
  Actor first;
  Actor second;
  REQUIRE(delivers(first, hub));
  first.set_busy(true);
  REQUIRE(delivers(second, hub));
  linger_a_little();  // for the hub's farewell to arrive
  first.with([peer = first(hub)](Node& node) {
    node.drive();
    node.post({Kind::kInject, peer, 8, 1});
  });
  CHECK(hub.run({Kind::kReceive, FI_ADDR_UNSPEC, 8, 1}).good());
}

// A benchmark. Two hubs take turns against one partner, and one of them has idle peers.
TEST_CASE("ping-pong beside idle peers", "[.benchmark]") {
  const Crowd crowd(number_or("WEFT_TEST_PEERS", 100));
  std::array<Actor, 3> actors;
  Actor& alone = actors[0];
  Actor& crowded = actors[1];
  Actor& partner = actors[2];
  connect_all(crowded, crowd.introduce_to(crowded), crowd.size());
  for (Actor* hub : {&alone, &crowded}) REQUIRE(delivers(*hub, partner));
  for (Actor& actor : actors) actor.set_busy(true);
  std::vector<double> times;
  std::vector<double> ratios;
  for (int i = 0; i < 51; ++i) {
    times.push_back(microseconds_of_ping_pong(alone, partner));
    ratios.push_back(microseconds_of_ping_pong(crowded, partner) / times.back());
  }
  printf("%.3f us alone, and %.3f times that beside %zu idle peers\n", median(times),
         median(ratios), crowd.size());
}

}  // namespace weft::faults
