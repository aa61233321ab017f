#include "fabtests/harness/channel.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace weft::fabtests {
namespace {

constexpr int poll_ms = 100;
constexpr uint32_t longest_message = 1 << 20;

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

int checked(int result, const std::string& call) {
  if (result < 0) fail(fmt::format("{}: {}", call, std::strerror(errno)));
  return result;
}

AddressList resolve(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  if (colon == std::string::npos) fail(fmt::format("'{}' is not ADDR:PORT", host_and_port));
  std::string host = host_and_port.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), &host_and_port[colon + 1], &hints, &found);
  if (error != 0) fail(fmt::format("{}: {}", host_and_port, gai_strerror(error)));
  return {found, freeaddrinfo};
}

Descriptor open_socket(const addrinfo& address) {
  return Descriptor(checked(socket(address.ai_family, SOCK_STREAM, 0), "socket"));
}

template <class T>
void set_option(const Descriptor& socket, int level, int name, T value) {
  checked(setsockopt(socket.get(), level, name, &value, sizeof value), "setsockopt");
}

Channel without_delay(Descriptor socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return Channel(std::move(socket));
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

bool Descriptor::readable(int wait_ms) const {
  pollfd request{fd_, POLLIN};
  return poll(&request, 1, wait_ms) > 0;
}

Descriptor listen_on(const std::string& host_and_port) {
  const AddressList address = resolve(host_and_port);
  Descriptor listener = open_socket(*address);
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  checked(bind(listener.get(), address->ai_addr, address->ai_addrlen), "bind " + host_and_port);
  checked(listen(listener.get(), 1), "listen");
  return listener;
}

std::pair<Channel, Channel> Channel::local_pair() {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

Channel Channel::accept(const Descriptor& listener) {
  while (!listener.readable(poll_ms)) check_deadline("the other host to connect");
  return without_delay(Descriptor(checked(::accept(listener.get(), nullptr, nullptr), "accept")));
}

Channel Channel::connect(const std::string& host_and_port) {
  const AddressList address = resolve(host_and_port);
  for (;;) {
    Descriptor socket = open_socket(*address);
    set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 5});  // bounds connect too
    if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0) {
      return without_delay(std::move(socket));
    }
    check_deadline(fmt::format("{} ({})", host_and_port, std::strerror(errno)).c_str());
    poll(nullptr, 0, poll_ms);
  }
}

void Channel::send(const std::string& message) const {
  const std::string frame = to_bytes(htonl(static_cast<uint32_t>(message.size()))) + message;
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t count = ::send(fd(), &frame[sent], frame.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) abandon();
    if (count > 0) sent += count;
  }
}

std::string Channel::receive() const {
  const uint32_t size = ntohl(from_bytes<uint32_t>(read_exactly(sizeof size)));
  check(size <= longest_message, "the other end of the channel is weft-fabtests");
  return read_exactly(size);
}

std::string Channel::exchange(const std::string& message) const {
  send(message);
  return receive();
}

std::string Channel::read_exactly(size_t size) const {
  std::string bytes(size, '\0');
  for (size_t received = 0; received < size;) {
    while (!socket_.readable(poll_ms)) check_deadline("the peer's out-of-band message");
    const ssize_t count = read(fd(), &bytes[received], size - received);
    if (count <= 0) abandon();
    received += count;
  }
  return bytes;
}

}  // namespace weft::fabtests
