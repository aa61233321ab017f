#include "softverbs/cm/socket.hpp"

#include "softverbs/log.hpp"
#include "util/unix_socket.hpp"

namespace weft::softverbs {
namespace {

struct Envelope {
  explicit Envelope(const CmMessage& message) noexcept : body(make_iov(&message, sizeof message)) {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

// `files` must be empty, since closing one would need the lock.
ssize_t receive_with_files(int socket, msghdr& header, std::array<Fd, 2>& files) noexcept {
  const ForkLock lock;
  const ssize_t size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (size < 0 || rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return size;
  std::array<int, 2> numbers{-1, -1};
  std::memcpy(numbers.data(), CMSG_DATA(rights),
              std::min(sizeof numbers, rights->cmsg_len - CMSG_LEN(0)));
  files = {Fd(lock, numbers[0]), Fd(lock, numbers[1])};
  return size;
}

// A user who keeps trying is named once, and so cannot fill the log.
void warn_of_other_user(uid_t user) noexcept {
  static constinit std::atomic<uid_t> last{static_cast<uid_t>(-1)};
  if (last.exchange(user) == user) return;
  warn(
      "soft0 refuses a peer that belongs to another user: it has uid %u, and this process has %u%s",
      user, geteuid(), user == geteuid() ? ", which here also stands for every unmapped user" : "");
}

}  // namespace

Fd open_socket(int type) {
  return Fd::close_on_fork(
      [type] { return socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, "socket");
}

bool bind_name(const Fd& socket, std::string_view name) {
  const AbstractAddress address(name);
  if (bind(socket.get(), address.data(), address.size) == 0) return true;
  if (errno != EADDRINUSE) throw_errno(errno, "binding a port");
  return false;
}

bool connect_to_name(const Fd& socket, std::string_view name) noexcept {
  const AbstractAddress address(name);
  return connect(socket.get(), address.data(), address.size) == 0;
}

Fd accept_caller(const Fd& listener) noexcept {
  return Fd::close_on_fork(
      [&] { return accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

std::optional<pid_t> trusted_peer(const Fd& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (is_same_user(peer)) return peer.pid;
  warn_of_other_user(peer.uid);
  return std::nullopt;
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
  const ssize_t size = receive_with_files(socket, envelope.header, incoming.files);
  if (size < 0) {
    // A peer that closes with our kicks unread causes one reset, ahead of its last messages.
    const bool more = errno == EAGAIN || errno == EINTR || errno == ECONNRESET;
    incoming.what = more ? What::kNothing : What::kEnd;
    return incoming;
  }
  const bool whole = size == sizeof(CmMessage) && incoming.message.version == kLayoutVersion &&
                     (envelope.header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0;
  incoming.what = whole ? What::kMessage : size == 1 ? What::kKick : What::kEnd;
  return incoming;
}

}  // namespace weft::softverbs
