#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "util/address.hpp"

namespace weft {

// An address, and how many of its leading bits it shares with its neighbours.
struct Subnet {
  bool contains(const Address& other) const noexcept {
    return first_of(other) == first_of(address);
  }
  // Such as 192.0.2.0/24.
  std::string text() const { return first_of(address).host_text() + "/" + std::to_string(prefix); }

  Address address;
  uint8_t prefix = 0;

 private:
  Address first_of(const Address& any) const noexcept {
    std::array<std::byte, sizeof(in6_addr)> network{};
    const Bytes host = any.host();
    for (size_t i = 0; i < host.size(); ++i) {
      const int bits = std::clamp(prefix - 8 * static_cast<int>(i), 0, 8);
      network[i] = host[i] & static_cast<std::byte>(0xFF00 >> bits);
    }
    return Address::from_host({network.data(), host.size()}, 0);
  }
};

}  // namespace weft
