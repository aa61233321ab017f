// Many peers, or peers that have stopped reading, must not hold up the others.

#include <sys/resource.h>

#include <list>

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
  const Variable linger("FI_WEFT_LINGER", "0");
  const CapturedErrors log;
  const Rdm sender;
  const Rdm healthy;
  const std::list<Rdm> stuck(6);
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

TEST_CASE("closing waits for a busy peer as long as FI_WEFT_LINGER says, and then warns") {
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const Variable linger("FI_WEFT_LINGER", "0");
  const Rdm receiver;
  const CapturedErrors log;
  {
    const Rdm sender;
    const fi_addr_t peer = sender.insert(receiver.name());
    for (int i = 0; i < 100; ++i) REQUIRE(fi_tinject(sender.ep, "x", 1, peer, 77) == 0);
  }
  CHECK(log.count("FI_WEFT_LINGER") == 1);
}

}  // namespace weft::test
