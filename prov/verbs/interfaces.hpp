#pragma once

#include <string>
#include <vector>

#include "prov/verbs/device.hpp"
#include "prov/verbs/settings.hpp"
#include "util/address.hpp"

namespace weft::verbs {

// A device and one of the IP addresses that rdma_cm reaches it by.
struct Interface {
  // A wildcard names no device, so it becomes our own address.
  Address narrow(const Address& bound) const noexcept {
    return bound.is_wildcard() ? address.with_port(bound.port()) : bound;
  }

  const Device* device;
  Address address;
  // The subnet, so that interfaces with one name can reach each other.
  std::string fabric;
};

// Those that the settings allow: real devices first, then soft0 under every address of the host.
// Within each, loopback comes last and IPv4 before IPv6.
std::vector<Interface> find_interfaces(const Settings& settings);

// The one that an info from fi_getinfo stands for. Fails if there is none.
Interface interface_for(const fi_info& info, const Settings& settings);

}  // namespace weft::verbs
