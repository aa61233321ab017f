#include <poll.h>

#include "tests/support/skip.hpp"
#include "tests/support/soft_peer.hpp"
#include "util/unix_socket.hpp"

namespace weft::test {
namespace {

constexpr uid_t kNobody = 65534;

// Calls root's port and stays, where soft0 itself would see the other user and leave.
bool is_hung_up_on(uint16_t port) {
  const AbstractAddress name("softverbs/tcp/127.0.0.1/" + std::to_string(port));
  const Fd caller(socket(AF_UNIX, SOCK_SEQPACKET, 0), "socket");
  if (connect(caller.get(), name.data(), name.size) != 0) return false;
  pollfd end{.fd = caller.get(), .events = POLLRDHUP};
  return poll(&end, 1, 50000) == 1;
}

}  // namespace

TEST_CASE("soft0 hangs up on another user's process before any segment is passed") {
  if (geteuid() != 0) return report_skip("becoming another user takes root");
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Fd from(ends[0]);
  const Fd to(ends[1]);
  Child stranger([&] {
    uint16_t port = 0;
    return read(from.get(), &port, sizeof port) == sizeof port && setuid(kNobody) == 0 &&
           is_hung_up_on(port);
  });
  SoftPeer server;
  const uint16_t port = server.listen().port();
  REQUIRE(write(to.get(), &port, sizeof port) == sizeof port);
  CHECK(stranger.status() == 0);
}

}  // namespace weft::test
