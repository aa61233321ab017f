#include "util/address.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "util/fd.hpp"

namespace weft {
namespace {

Fd probe_socket(int family) noexcept {
  return Fd::close_on_fork([family] { return socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
}

}  // namespace

std::optional<Address> Address::parse(const void* data, size_t size) noexcept {
  if (data == nullptr || size < sizeof(sockaddr_in)) return std::nullopt;
  Address address;
  std::memcpy(&address.v6_, data, sizeof(sa_family_t));
  if (address.family() != AF_INET && address.family() != AF_INET6) return std::nullopt;
  if (size < address.size()) return std::nullopt;
  std::memcpy(&address.v6_, data, address.size());
  return address;
}

std::optional<Address> Address::parse(const sockaddr* address) noexcept {
  return parse(address, sizeof(sockaddr_in6));
}

Address Address::from_host(Bytes host, uint16_t port) noexcept {
  Address address = wildcard(host.size() == sizeof(in_addr) ? AF_INET : AF_INET6);
  std::memcpy(const_cast<std::byte*>(address.host().data()), host.data(), address.host().size());
  return address.with_port(port);
}

Address Address::wildcard(int family) noexcept {
  Address address;
  address.v6_.sin6_family = static_cast<sa_family_t>(family);
  return address;
}

Bytes Address::host() const noexcept {
  return family() == AF_INET ? bytes_of(v4_.sin_addr) : bytes_of(v6_.sin6_addr);
}

Address Address::with_port(uint16_t port) const noexcept {
  Address address = *this;
  address.v6_.sin6_port = htons(port);
  return address;
}

bool Address::is_wildcard() const noexcept { return same_host(wildcard(family())); }

bool Address::is_loopback() const noexcept {
  if (family() == AF_INET) return host()[0] == std::byte{IN_LOOPBACKNET};
  return IN6_IS_ADDR_LOOPBACK(&v6_.sin6_addr);
}

bool Address::is_local() const noexcept {
  if (is_loopback() || is_wildcard()) return true;
  // The kernel reaches one of its own addresses from that same address. A secondary address is
  // reached from its subnet's primary one, so there the test is whether it can be bound.
  const std::optional<Address> source = route_source();
  if (!source) return false;
  return same_host(*source) || bind(probe_socket(family()).get(), with_port(0).data(), size()) == 0;
}

std::optional<Address> Address::route_source() const noexcept {
  const Fd probe = probe_socket(family());
  Address source;
  socklen_t length = sizeof source.v6_;
  if (connect(probe.get(), with_port(1).data(), size()) != 0 ||
      getsockname(probe.get(), source.data(), &length) != 0) {
    return std::nullopt;
  }
  return source.with_port(0);
}

std::string Address::host_text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family(), host().data(), text.data(), text.size());
  return text.data();
}

std::string Address::text() const {
  std::string text = family() == AF_INET ? "" : "[";
  return text.append(host_text()).append(family() == AF_INET ? ":" : "]:") + std::to_string(port());
}

std::strong_ordering Address::operator<=>(const Address& other) const noexcept {
  if (family() != other.family()) return family() <=> other.family();
  if (port() != other.port()) return port() <=> other.port();
  return std::memcmp(host().data(), other.host().data(), host().size()) <=> 0;
}

bool is_bad_port(const char* service) noexcept {
  if (service == nullptr) return false;
  char* end = nullptr;
  static_cast<void>(std::strtoul(service, &end, 10));
  if (end == service || *end != '\0') return false;
  uint16_t port = 0;
  return std::from_chars(service, end, port).ec != std::errc();
}

}  // namespace weft
