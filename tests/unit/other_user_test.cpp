#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/support/soft_peer.hpp"

namespace weft::test {
namespace {

constexpr uid_t kNobody = 65534;

// Calls root's port by its name, as soft0 itself never would from another user.
bool is_hung_up_on(uint16_t port) {
  sockaddr_un name{.sun_family = AF_UNIX};
  const int length =
      std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "softverbs/0/%u", port);
  const Fd caller(socket(AF_UNIX, SOCK_SEQPACKET, 0), "socket");
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (connect(caller.get(), reinterpret_cast<sockaddr*>(&name), size) != 0) return false;
  pollfd end{.fd = caller.get(), .events = POLLRDHUP};
  return poll(&end, 1, 50000) == 1;
}

}  // namespace

TEST_CASE("soft0 hangs up on another user's process before any segment is passed") {
  if (geteuid() != 0) {
    WARN("not run: becoming another user takes root");
    return;
  }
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
