// One endpoint, the hub, with a peer on its own host and a peer behind the NIC.

#include <arpa/inet.h>

#include <fstream>

#include "tests/costs/fixture.hpp"
#include "tests/memory/interpose.hpp"

namespace weft::cost_test {
namespace {

constexpr uint16_t kHubPort = 7490;
constexpr uint16_t kNearPort = 7491;
constexpr uint16_t kFarPort = 7492;

constexpr size_t kRounds = 8;
constexpr std::array<size_t, 3> kMixedSizes{8, 64 * kKiB, 1000};
// A target's memory starts with a word that both peers add to, and one for exercise().
constexpr size_t kContendedWord = 0;
constexpr size_t kPrivateWord = 8;
constexpr size_t kRmaOffset = 64;
constexpr size_t kRmaSize = 64 * kKiB;

enum Tag : uint64_t { kKnock, kRegion, kPayload, kBarrier, kGo, kContended, kStop, kTally };

// What a peer has fetched from the contended word.
struct Tally {
  uint64_t count = 0;
  uint64_t sum = 0;
};

template <class T>
Span span_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// One process's endpoint. Its calls block.
class Party {
 public:
  explicit Party(uint16_t port) : endpoint_(domain_, {.port = port}) {}

  fi_addr_t peer_at(const std::string& host, uint16_t port) const {
    Address name = endpoint_.name().with_port(port);
    auto* in = reinterpret_cast<sockaddr_in*>(name.data());
    REQUIRE(inet_pton(AF_INET, host.c_str(), &in->sin_addr) == 1);
    return domain_.insert(name);
  }

  // Until the peer is there.
  void knock(fi_addr_t peer) {
    wait_for("a peer", [&] {
      ok(endpoint_.send(peer, {}, FI_DELIVERY_COMPLETE, kKnock), "fi_tsendmsg");
      wait_for("a knock", [&] { return endpoint_.poll(), !endpoint_.sent.empty(); });
      if (std::exchange(endpoint_.sent, {})[0].err == 0) return true;
      usleep(20'000);
      return false;
    });
  }

  void tell(fi_addr_t peer, Tag tag, Span what = {}) {
    ok(endpoint_.send(peer, what, FI_TRANSMIT_COMPLETE, tag), "fi_tsendmsg");
    await(1, 0);
  }

  void hear(Tag tag, Span what = {}) {
    endpoint_.receive(what, tag);
    await(0, 1);
  }

  // Both sides call this. Returns where the peer's target is.
  Remote exercise(fi_addr_t peer) {
    Remote own = target_.at(0);
    Remote theirs{};
    tell(peer, kRegion, span_of(own));
    hear(kRegion, span_of(theirs));
    exchange_messages(peer);
    write_and_read(peer, {theirs.address + kRmaOffset, theirs.key});
    const uint64_t first = fetch_add(peer, theirs, kPrivateWord);
    for (size_t i = 1; i < kRounds; ++i)
      REQUIRE(fetch_add(peer, theirs, kPrivateWord) == first + i);
    tell(peer, kBarrier);
    hear(kBarrier);
    return theirs;
  }

  // Adds until told to stop. Tells the hub once the other peer has often got in between.
  Tally contend(fi_addr_t hub, Remote remote) {
    constexpr size_t kInterruptions = 20;
    const Deadline deadline(std::chrono::seconds(45));
    Tally tally;
    endpoint_.receive({}, kStop);
    for (uint64_t next = 0, interruptions = 0; endpoint_.received.empty(); ++tally.count) {
      if (deadline.passed()) FAIL("the peers did not take turns");
      const uint64_t fetched = fetch_add(hub, remote, kContendedWord);
      if (fetched < next) FAIL("the word has gone back");
      if (fetched != next && ++interruptions == kInterruptions) tell(hub, kContended);
      tally.sum += fetched;
      next = fetched + 1;
    }
    await(0, 1);
    return tally;
  }

  uint64_t contended_word() const {
    return *reinterpret_cast<const uint64_t*>(&target_.pages[kContendedWord]);
  }

 private:
  // Takes the oldest of each kind, and leaves any others.
  void await(size_t sends, size_t receives) {
    wait_for("completions", [&] {
      endpoint_.poll();
      sched_yield();  // there may be more processes than cores
      return endpoint_.sent.size() >= sends && endpoint_.received.size() >= receives;
    });
    for (auto [entries, count] :
         {std::pair(&endpoint_.sent, sends), std::pair(&endpoint_.received, receives)}) {
      for (size_t i = 0; i < count; ++i) ok(-(*entries)[i].err, "an operation");
      entries->erase(entries->begin(), entries->begin() + static_cast<ptrdiff_t>(count));
    }
  }

  // Message i is filled with the byte i + 1. All have one tag, so only their order places them.
  void exchange_messages(fi_addr_t peer) {
    std::vector<std::vector<std::byte>> messages;
    std::vector<std::vector<std::byte>> places;
    for (size_t i = 0; i < kRounds * kMixedSizes.size(); ++i) {
      const size_t size = kMixedSizes[i % kMixedSizes.size()];
      endpoint_.receive(places.emplace_back(size), kPayload);
      const Span message = messages.emplace_back(size, static_cast<std::byte>(i + 1));
      ok(endpoint_.send(peer, message, 0, kPayload), "fi_tsendmsg");
    }
    await(messages.size(), places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      REQUIRE(std::memcmp(places[i].data(), messages[i].data(), places[i].size()) == 0);
    }
  }

  void write_and_read(fi_addr_t peer, Remote remote) {
    for (const size_t size : {size_t{8}, kRmaSize}) {
      const Batch batch(1, size);
      ok(endpoint_.write(peer, batch.messages[0], remote, FI_DELIVERY_COMPLETE), "fi_writemsg");
      await(1, 0);
      const iovec iov{batch.places[0].data(), size};
      const fi_rma_iov range{remote.address, size, remote.key};
      const fi_msg_rma access{
          .msg_iov = &iov, .iov_count = 1, .addr = peer, .rma_iov = &range, .rma_iov_count = 1};
      ok(fi_readmsg(endpoint_.tx, &access, FI_COMPLETION), "fi_readmsg");
      await(1, 0);
      REQUIRE(batch.arrived());
    }
  }

  uint64_t fetch_add(fi_addr_t peer, Remote remote, size_t offset) {
    uint64_t one = 1;
    uint64_t fetched = 0;
    const fi_ioc operand{&one, 1};
    fi_ioc result{&fetched, 1};
    const fi_rma_ioc word{remote.address + offset, 1, remote.key};
    const fi_msg_atomic atomic{.msg_iov = &operand,
                               .iov_count = 1,
                               .addr = peer,
                               .rma_iov = &word,
                               .rma_iov_count = 1,
                               .datatype = FI_UINT64,
                               .op = FI_SUM};
    ok(fi_fetch_atomicmsg(endpoint_.tx, &atomic, &result, nullptr, 1, FI_COMPLETION),
       "fi_fetch_atomicmsg");
    await(1, 0);
    return fetched;
  }

  const Domain domain_;
  const Target target_{domain_, kRmaOffset + kRmaSize};
  Endpoint endpoint_;
};

// It is silent until the hub knocks.
bool be_peer(uint16_t port, const std::string& hub_host, size_t exercises,
             const Fd* listening = nullptr) {
  Party party(port);
  if (listening != nullptr) eventfd_write(listening->get(), 1);
  const fi_addr_t hub = party.peer_at(hub_host, kHubPort);
  party.hear(kKnock);
  Remote remote{};
  for (size_t i = 0; i < exercises; ++i) {
    party.hear(kGo);
    remote = party.exercise(hub);
  }
  party.hear(kGo);
  Tally tally = party.contend(hub, remote);
  party.tell(hub, kTally, span_of(tally));
  return true;
}

// `traffic` reads a counter of what has crossed the NIC.
void be_hub(const std::string& far_host, const std::function<size_t()>& traffic) {
  // A peer that starts to listen between the tries of the two channels is reached by the NIC.
  const Fd listening(eventfd(0, EFD_NONBLOCK), "eventfd");
  test::Child near_process([&] { return be_peer(kNearPort, host_address(), 2, &listening); });
  eventfd_t raised = 0;
  wait_for("the near peer", [&] { return eventfd_read(listening.get(), &raised) == 0; });
  Party hub(kHubPort);
  const fi_addr_t near = hub.peer_at(host_address(), kNearPort);
  const fi_addr_t far = hub.peer_at(far_host, kFarPort);
  const auto traffic_with = [&](const char* who, fi_addr_t peer, bool first) {
    const size_t before = traffic();
    if (first) hub.knock(peer);
    hub.tell(peer, kGo);
    hub.exercise(peer);
    const size_t count = traffic() - before;
    show_figure(std::string("on the NIC, for ") + who, count);
    return count;
  };
  REQUIRE(traffic_with("the near peer", near, true) == 0);
  REQUIRE(traffic_with("the far peer", far, true) > 50);
  // Only the last acknowledgements to the far peer may still be under way.
  REQUIRE(traffic_with("the near peer, with both connected", near, false) <= 4);

  const size_t before = traffic();
  for (const fi_addr_t peer : {far, near}) hub.tell(peer, kGo);
  for (int i = 0; i < 2; ++i) hub.hear(kContended);
  std::array<Tally, 2> tallies;
  for (size_t i = 0; i < tallies.size(); ++i) {
    hub.tell(i == 0 ? near : far, kStop);
    hub.hear(kTally, span_of(tallies[i]));
  }
  const size_t crossed = traffic() - before;
  show_figure("additions by the near peer", tallies[0].count);
  show_figure("additions by the far peer", tallies[1].count);
  show_figure("on the NIC, for all of those", crossed);
  const uint64_t total = tallies[0].count + tallies[1].count;
  REQUIRE(hub.contended_word() == total);
  REQUIRE(tallies[0].sum + tallies[1].sum == total * (total - 1) / 2);
  REQUIRE(crossed >= tallies[1].count);
  REQUIRE(near_process.status() == 0);
}

size_t packets_on_soft_roce() {
  const std::string counters = "/sys/class/infiniband/rxe0/ports/1/hw_counters/";
  usleep(30'000);  // sysfs repeats a reading for 10 ms
  size_t packets = 0;
  REQUIRE(std::ifstream(counters + "sent_pkts") >> packets);
  return packets;
}

}  // namespace

// Without shared memory, the far peer is as good as on another host.
TEST_CASE("one endpoint serves a peer in shared memory and a peer over the NIC", "[nic][media]") {
  on_devices(nullptr, [] {
    test::Child far_process([] {
      setenv("FI_WEFT_DEVICE", kStandIn, 1);
      return be_peer(kFarPort, host_address(), 1);
    });
    be_hub(host_address(), [] { return meter::bill().requests(); });
    REQUIRE(far_process.status() == 0);
  });
}

// Both hosts of `rxe-vm --two-hosts` run this, before anything else has used their devices.
TEST_CASE("one endpoint serves a peer on its own host and a peer on another", "[.two-hosts]") {
  const char* other_host = std::getenv("RXE_PEER");
  REQUIRE(other_host != nullptr);
  in_own_process([&] {
    unsetenv("FI_WEFT_DEVICE");
    if (host_address() < other_host) return be_hub(other_host, packets_on_soft_roce);
    be_peer(kFarPort, other_host, 1);
  });
}

}  // namespace weft::cost_test
