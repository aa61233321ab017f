// The kernel keeps two sockets from having one name, but a wildcard and an address have different
// names. So each binder first takes its own name, and then looks for the other kind. Of two that
// bind at the same time, at least one sees the other.

#include "softverbs/cm/ports.hpp"

#include <chrono>

#include "softverbs/cm/socket.hpp"
#include "util/unix_socket.hpp"

namespace weft::softverbs {
namespace {

constexpr uint32_t kFirstFreePort = 16384;
constexpr uint32_t kFreePorts = 16384;

std::string space_prefix(rdma_port_space space) {
  return std::string(kNamePrefix) + (space == RDMA_PS_UDP ? "udp/" : "tcp/");
}

// Such as softverbs/tcp/192.0.2.1/7471.
std::string port_name(rdma_port_space space, const Address& address) {
  return name_of_address(space_prefix(space), address);
}

// A claim is a datagram socket, because connecting to one shows that it is bound, while a socket
// for connections shows nothing until it listens.
std::string claim_name(rdma_port_space space, int family, uint16_t port) {
  return port_name(space, Address::wildcard(family).with_port(port)) + "/claim";
}

std::optional<BoundPort> try_bind_host(rdma_port_space space, const Address& address) {
  BoundPort bound{open_socket(), address.port()};
  if (!bind_name(bound.socket, port_name(space, address)) ||
      connect_to_name(open_socket(SOCK_DGRAM), claim_name(space, address.family(), bound.number))) {
    return std::nullopt;
  }
  return bound;
}

// Without /proc a wildcard cannot find the addresses that have its port. They keep their callers.
std::optional<BoundPort> try_bind_wildcard(rdma_port_space space, const Address& address,
                                           bool v6_only) {
  const auto covers = [&](int family) {
    return family == address.family() || (family == AF_INET && !v6_only);
  };
  BoundPort bound{open_socket(), address.port()};
  for (const int family : {AF_INET, AF_INET6}) {
    if (!covers(family)) continue;
    Fd& claim = bound.claims[family == AF_INET ? 0 : 1];
    claim = open_socket(SOCK_DGRAM);
    if (!bind_name(claim, claim_name(space, family, bound.number))) return std::nullopt;
  }
  const std::string suffix = '/' + std::to_string(bound.number);
  bool taken = false;
  const bool listed =
      for_each_abstract_socket(space_prefix(space), [&](const AbstractSocket& other) {
        const int family = other.name.find(':') == other.name.npos ? AF_INET : AF_INET6;
        taken = taken || (other.name.ends_with(suffix) && !other.connected && covers(family));
      });
  if (!listed && errno != ENOENT && errno != EACCES) throw_errno(errno, "listing the ports");
  if (taken || !bind_name(bound.socket, port_name(space, address))) return std::nullopt;
  return bound;
}

}  // namespace

BoundPort bind_port(rdma_port_space space, const Address& address, bool v6_only) {
  // Starting at a moving place keeps a port from being reused while peers still remember it.
  const auto start = static_cast<uint32_t>(std::chrono::steady_clock::now().time_since_epoch() /
                                           std::chrono::microseconds(1));
  for (uint32_t i = 0; i < (address.port() == 0 ? kFreePorts : 1); ++i) {
    const auto automatic = static_cast<uint16_t>(kFirstFreePort + (start + i) % kFreePorts);
    const Address candidate = address.port() == 0 ? address.with_port(automatic) : address;
    std::optional<BoundPort> bound = address.is_wildcard()
                                         ? try_bind_wildcard(space, candidate, v6_only)
                                         : try_bind_host(space, candidate);
    if (bound) return std::move(*bound);
  }
  throw_errno(EADDRINUSE, "binding a port");
}

bool connect_to_port(const Fd& socket, rdma_port_space space, const Address& address) {
  return connect_to_address(socket, space_prefix(space), address);
}

}  // namespace weft::softverbs
