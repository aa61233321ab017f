// Many peers, or peers that have stopped reading, must not hold up the others.

#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <map>

#include "tests/provider/fixture.hpp"

namespace weft::test {
TEST_CASE("first injects to hundreds of peers do not use up the endpoint's requests") {
  rlimit files{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  REQUIRE(setrlimit(RLIMIT_NOFILE, &files) == 0);
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const Variable eager("FI_WEFT_EAGER_SIZE", "256");
  Rdm receivers;
  const Rdm sender;
  const fi_addr_t first = sender.insert(receivers.name());
  sender.deliver(receivers, first, 1);
  for (int i = 0; i < 540; ++i) {
    const fi_addr_t peer = sender.insert(name_of(&receivers.add_endpoint()->fid));
    // The connection thread is slower than this loop, as it has two queue pairs to create.
    for (int j = 0; j < 16; ++j) REQUIRE(fi_tinject(sender.ep, "x", 1, peer, 77) == 0);
  }
  sender.deliver(receivers, first, 2);
}

TEST_CASE("peers that have stopped reading do not hold all the send buffers") {
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const CapturedErrors log;
  const Rdm healthy;
  const std::list<Rdm> stuck(6);
  const Rdm sender;
  for (const Rdm& receiver : stuck) {
    const fi_addr_t peer = sender.insert(receiver.name());
    sender.deliver(receiver, peer, 1);
    for (int i = 0; i < 64; ++i) REQUIRE(fi_tinject(sender.ep, "x", 1, peer, 77) == 0);
    static const std::array<char, 1024> kPayload{};
    const iovec iov = make_iov(kPayload.data(), kPayload.size());
    const fi_msg_tagged message{.msg_iov = &iov, .iov_count = 1, .addr = peer, .tag = 77};
    for (int i = 0; i < 40; ++i) REQUIRE(fi_tsendmsg(sender.ep, &message, FI_MATCH_COMPLETE) == 0);
  }
  const fi_addr_t peer = sender.insert(healthy.name());
  for (int i = 0; i < 50; ++i) sender.deliver(healthy, peer, 1024);
}

// Each side spends every credit before the other looks, and answers spend the reserved ones.
TEST_CASE("peers that use all of their credits at once overrun nothing") {
  const Variable credits("FI_WEFT_CREDITS", GENERATE("32", "33", "4096"));
  const Variable eager("FI_WEFT_EAGER_SIZE", "256");
  constexpr size_t kCount = 300;
  const Rdm hub;
  const std::list<Rdm> spokes(6);
  const iovec iov = make_iov("x", 1);
  const auto open_route = [&](const Rdm& from, const Rdm& to) {
    const fi_msg_tagged message{&iov, nullptr, 1, from.insert(to.name())};
    from.deliver(to, message.addr, 1);
    return message;
  };
  std::vector<std::pair<const Rdm*, fi_msg_tagged>> routes;
  for (const Rdm& spoke : spokes) {
    routes.emplace_back(&spoke, open_route(spoke, hub));
    routes.emplace_back(&hub, open_route(hub, spoke));
  }
  for (size_t i = 0; i < kCount; ++i) {
    for (const auto& route : routes) {
      REQUIRE(fi_tsendmsg(route.first->ep, &route.second, FI_DELIVERY_COMPLETE) == 0);
    }
  }
  // Any spoke may still owe the hub an answer, so all are polled to the end.
  std::map<const Rdm*, size_t> owed;
  for (const auto& route : routes) owed[route.first] += kCount;
  REQUIRE(eventually([&] {
    for (auto& [side, count] : owed) {
      fi_cq_tagged_entry entry{};
      ssize_t status = 0;
      while ((status = fi_cq_read(side->cq, &entry, 1)) == 1) REQUIRE(count-- != 0);
      REQUIRE(status == -FI_EAGAIN);
    }
    return std::all_of(owed.begin(), owed.end(), [](const auto& left) { return left.second == 0; });
  }));
}

TEST_CASE("connections that fail, one after another, leave nothing in the way") {
  const Rdm sender;
  const Address vacant = Rdm().name();
  const fi_addr_t peer = sender.insert(vacant);
  const CapturedErrors log;
  for (int i = 0; i < 60; ++i) {
    REQUIRE(fi_tsend(sender.ep, "x", 1, nullptr, peer, 0, nullptr) == 0);
    REQUIRE(sender.next().err == FI_ECONNREFUSED);
  }
  sender.deliver(Rdm(vacant.port()), peer, 100);
}

TEST_CASE("closing waits for a busy peer as long as FI_WEFT_LINGER says, and then fails") {
  const Variable credits("FI_WEFT_CREDITS", "32");
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const Variable linger("FI_WEFT_LINGER", "0");
  const Rdm receiver;
  const CapturedErrors log;
  {
    Rdm sender;
    const fi_addr_t peer = sender.insert(receiver.name());
    for (int i = 0; i < 100; ++i) REQUIRE(fi_tinject(sender.ep, "x", 1, peer, 77) == 0);
    std::erase(sender.opened, &sender.ep->fid);
    CHECK(fi_close(&sender.ep->fid) == -FI_ETIMEDOUT);
  }
  CHECK(log.count("FI_WEFT_LINGER") == 1);
}

}  // namespace weft::test
