// What a NIC, its limits and its connection manager do, and soft0 does only on request.

#include <rdma/fi_tagged.h>
#include <sys/mman.h>

#include "tests/faults/crowd.hpp"
#include "tests/support/catch.hpp"

namespace weft::faults {
namespace {

TEST_CASE("64 peers communicate within 8 MiB of locked memory", "[verbs]") {
  constexpr size_t kPeers = 64;
  const std::string profile = GENERATE("mlx5", "bnxt_re", "cxgb4");
  CAPTURE(profile);
  const std::string variable = "SOFTVERBS_PROFILE=" + profile;
  Actor hub({variable, "SOFTVERBS_FAULTS=memlock=8388608"}, {.lock_limit = 8 << 20});
  Actor last({variable});
  const Crowd crowd(kPeers - 1, {variable, kFrugal[0], kFrugal[1]});
  const fi_addr_t first = crowd.introduce_to(hub);
  for (size_t i = 0; i < crowd.size(); ++i) {
    CHECK(hub.run({Kind::kSend, first + i}).good());
    CHECK(hub.run({Kind::kWrite, first + i, 64, 0, 0, 1, 0, true, crowd.window_of(i)}).good());
  }
  CHECK(delivers(hub, last, 20 << 20));
  CHECK(delivers(last, hub, 20 << 20));
  CHECK(hub.counters().connections == kPeers);
}

TEST_CASE("beyond what locked memory allows, idle connections make way", "[verbs]") {
  const std::string variable = "SOFTVERBS_PROFILE=mlx5";
  Actor hub({variable, "SOFTVERBS_FAULTS=memlock=2097152", kFrugal[1]}, {.lock_limit = 2 << 20});
  std::deque<Actor> peers;
  for (int i = 0; i < 110; ++i) {
    Actor& peer = peers.emplace_back(Environment{variable, kFrugal[0], kFrugal[1]});
    REQUIRE(delivers(hub, peer));
  }
}

TEST_CASE("a send of over 2 GiB needs no window", "[verbs]") {
  const Environment mlx5{"SOFTVERBS_PROFILE=mlx5"};
  Actor sender(mlx5);
  Actor receiver(mlx5);
  const Ticket receive = receiver.post({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 3});
  const fi_addr_t peer = sender(receiver);
  sender.with([=](Node& node) {
    constexpr size_t kSize = (size_t{2} << 30) + 1;
    const Mapping zeros(kSize);
    succeed(fi_tsend(node.ep, zeros.data(), kSize, nullptr, peer, 3, nullptr), "fi_tsend");
    fi_cq_tagged_entry entry{};
    await("the send ends", [&] { return fi_cq_read(node.cq, &entry, 1) == 1; });
  });
  CHECK(receiver.wait(receive).error == FI_ETRUNC);
  CHECK(sender.count_in_log(":weft:") == 0);
}

TEST_CASE("a request that the peer's kernel rejects as stale is made again", "[verbs]") {
  Actor caller({"SOFTVERBS_FAULTS=stale_requests=3"});
  Actor peer;
  CHECK(delivers(caller, peer));
}

TEST_CASE("a connection is made although the kernel overlooks ARP's reply", "[verbs]") {
  const Environment unlucky{"SOFTVERBS_FAULTS=missed_arp=1000", "FI_WEFT_PEER_TIMEOUT=9"};
  Actor caller(unlucky);
  Actor peer;
  CHECK(delivers(caller, peer));
}

TEST_CASE("lookups that keep failing end with the timeout", "[verbs]") {
  const Shape shape{.type = FI_EP_MSG};
  Actor caller({"SOFTVERBS_FAULTS=lookups=1000", "FI_WEFT_PEER_TIMEOUT=1"}, shape);
  Actor peer({}, shape);
  const Address name = peer.with([](Node& node) { return node.listen(); });
  caller.with([=](Node& node) { node.connect(name); });
  CHECK(caller.next_event().error == FI_EHOSTUNREACH);
}

}  // namespace
}  // namespace weft::faults
