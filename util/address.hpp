#pragma once

#include <netinet/in.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "util/bytes.hpp"

namespace weft {

// An IPv4 or IPv6 socket address. Two are equal when family, host and port are.
class Address {
 public:
  Address() = default;  // of no family

  // Nothing if the bytes are too few or of another family. They need no alignment.
  static std::optional<Address> parse(const void* data, size_t size) noexcept;
  // For a sockaddr that is as long as its family says.
  static std::optional<Address> parse(const sockaddr* address) noexcept;
  // `host` has 4 or 16 bytes.
  static Address from_host(Bytes host, uint16_t port) noexcept;
  static Address wildcard(int family) noexcept;

  int family() const noexcept { return v6_.sin6_family; }
  socklen_t size() const noexcept { return family() == AF_INET ? sizeof v4_ : sizeof v6_; }
  // Not const, as rdma_cm's prototypes are not.
  sockaddr* data() const noexcept {
    return reinterpret_cast<sockaddr*>(const_cast<sockaddr_in6*>(&v6_));
  }
  Bytes bytes() const noexcept { return bytes_of(v6_).first(size()); }
  Bytes host() const noexcept;
  uint16_t port() const noexcept { return ntohs(v6_.sin6_port); }
  Address with_port(uint16_t port) const noexcept;

  bool is_wildcard() const noexcept;
  bool is_loopback() const noexcept;
  bool same_host(const Address& other) const noexcept { return with_port(0) == other.with_port(0); }

  // These two ask the kernel's tables and send nothing.
  bool is_local() const noexcept;
  std::optional<Address> route_source() const noexcept;

  std::string host_text() const;
  std::string text() const;  // 192.0.2.1:7 or [2001:db8::1]:7

  std::strong_ordering operator<=>(const Address& other) const noexcept;
  bool operator==(const Address& other) const noexcept { return std::is_eq(*this <=> other); }

 private:
  union {
    sockaddr_in6 v6_{};
    sockaddr_in v4_;
  };
};

// Whether getaddrinfo would take this service for a number, although it is not 0 to 65535 in plain
// digits. glibc keeps the low 16 bits of any number, and so turns 70000 into port 4464.
bool is_bad_port(const char* service) noexcept;

}  // namespace weft
