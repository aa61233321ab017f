#include "softverbs/cm/socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

namespace weft::softverbs {
namespace {

constexpr uint32_t kFirstFreePort = 16384;
constexpr uint32_t kFreePorts = 16384;

struct PortName {
  explicit PortName(uint32_t port) noexcept {
    const int length = std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "softverbs/%u/%u",
                                     geteuid(), port);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }
  const sockaddr* data() const noexcept { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size;
};

struct Envelope {
  explicit Envelope(const CmMessage& message) noexcept : body(make_iov(&message, sizeof message)) {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void take_files(msghdr& header, std::array<Fd, 2>& files) noexcept {
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
  std::array<int, 2> numbers{-1, -1};
  std::memcpy(numbers.data(), CMSG_DATA(rights),
              std::min(sizeof numbers, rights->cmsg_len - CMSG_LEN(0)));
  files = {Fd(numbers[0]), Fd(numbers[1])};
}

}  // namespace

Fd open_socket() {
  return {socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"};
}

uint16_t bind_port(const Fd& socket, uint32_t space, uint16_t port) {
  // Starting at a moving place keeps a port from being reused while peers still remember it.
  const auto start = static_cast<uint32_t>(std::chrono::steady_clock::now().time_since_epoch() /
                                           std::chrono::microseconds(1));
  for (uint32_t i = 0; i < (port == 0 ? kFreePorts : 1); ++i) {
    const auto candidate =
        port != 0 ? port : static_cast<uint16_t>(kFirstFreePort + (start + i) % kFreePorts);
    if (bind_name(socket, space + candidate)) return candidate;
  }
  throw_errno(EADDRINUSE, "binding a port");
}

bool bind_name(const Fd& socket, uint32_t number) {
  const PortName name(number);
  if (bind(socket.get(), name.data(), name.size) == 0) return true;
  if (errno != EADDRINUSE) throw_errno(errno, "binding a port");
  return false;
}

bool connect_to_port(const Fd& socket, uint32_t port) noexcept {
  const PortName name(port);
  return connect(socket.get(), name.data(), name.size) == 0;
}

std::optional<pid_t> trusted_peer(const Fd& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid == geteuid() ? std::optional(peer.pid) : std::nullopt;
}

bool send_message(int socket, const CmMessage& message, std::initializer_list<int> files) {
  Envelope envelope(message);
  const size_t size = files.size() * sizeof(int);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  copy_bytes(CMSG_DATA(rights), files.begin(), size);
  envelope.header.msg_controllen = size == 0 ? 0 : CMSG_SPACE(size);
  return sendmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

Incoming receive_message(int socket) noexcept {
  using What = Incoming::What;
  Incoming incoming;
  Envelope envelope(incoming.message);
  const ssize_t size = recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) {
    // A peer that closes with our kicks unread causes one reset, ahead of its last messages.
    const bool more = errno == EAGAIN || errno == EINTR || errno == ECONNRESET;
    incoming.what = more ? What::kNothing : What::kEnd;
    return incoming;
  }
  take_files(envelope.header, incoming.files);
  const bool whole = size == sizeof(CmMessage) && incoming.message.version == kLayoutVersion &&
                     (envelope.header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0;
  incoming.what = whole ? What::kMessage : size == 1 ? What::kKick : What::kEnd;
  return incoming;
}

}  // namespace weft::softverbs
