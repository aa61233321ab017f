#include "util/local_socket.hpp"

namespace weft {
namespace {

constexpr size_t kMostFiles = std::tuple_size_v<PassedFiles>;

struct Envelope {
  explicit Envelope(Bytes message) noexcept : body(make_iov(message.data(), message.size())) {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFiles * sizeof(int))> control{};
  // Without its padding, in which the kernel would put another descriptor.
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(kMostFiles * sizeof(int))};
};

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

std::optional<ucred> credentials_of_peer(const Fd& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

std::string name_of_address(std::string_view prefix, const Address& address) {
  return std::string(prefix) + address.host_text() + '/' + std::to_string(address.port());
}

bool connect_to_address(const Fd& socket, std::string_view prefix, const Address& address) {
  const auto reaches = [&](const Address& host) {
    return connect_to_name(socket, name_of_address(prefix, host.with_port(address.port())));
  };
  if (reaches(address)) return true;
  if (errno != EAGAIN && address.family() == AF_INET && reaches(Address::wildcard(AF_INET)))
    return true;
  return errno != EAGAIN && reaches(Address::wildcard(AF_INET6));
}

bool send_with_files(int socket, Bytes message, std::span<const int> files) noexcept {
  Envelope envelope(message);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(files.size_bytes());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  copy_bytes(CMSG_DATA(rights), files.data(), files.size_bytes());
  envelope.header.msg_controllen = files.empty() ? 0 : CMSG_SPACE(files.size_bytes());
  return sendmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<size_t> receive_with_files(int socket, std::span<std::byte> message,
                                         PassedFiles& files) noexcept {
  Envelope envelope(message);
  const ForkLock lock;
  const ssize_t size = recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) {
    // A peer that closes with our messages unread causes one reset, ahead of its own last ones.
    if (errno == EAGAIN || errno == EINTR || errno == ECONNRESET) return std::nullopt;
    return 0;
  }
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::array<int, kMostFiles> numbers{};
    const size_t count = std::min(kMostFiles, (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), count * sizeof(int));
    for (size_t i = 0; i < count; ++i) files[i] = Fd(lock, numbers[i]);
  }
  return (envelope.header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0 ? size : 0;
}

}  // namespace weft
