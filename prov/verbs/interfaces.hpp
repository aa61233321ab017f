#pragma once

#include <string>
#include <vector>

#include "prov/verbs/device.hpp"
#include "prov/verbs/settings.hpp"
#include "util/subnet.hpp"

namespace weft::verbs {

// A device and one of the IP addresses that rdma_cm reaches it by.
struct Interface {
  Subnet subnet() const noexcept { return {address, prefix}; }
  // Whether it is soft0, which stands in for a NIC at any address.
  bool is_fallback() const noexcept { return device->name == kSoftName; }
  // A wildcard names no device, so it becomes our own address.
  Address narrow(const Address& bound) const noexcept {
    return bound.is_wildcard() ? address.with_port(bound.port()) : bound;
  }

  const Device* device;
  Address address;
  uint8_t prefix;
  // The subnet, so that interfaces with one name can reach each other.
  std::string fabric;
  int numa_node = -1;
  unsigned distance = 0;  // from the CPUs of the thread that found it
};

// Those that the settings allow: active ports, the fastest first and among equals the nearest, and
// then soft0 under every other address of the host. Beyond that, loopback comes last and IPv4
// before IPv6.
std::vector<Interface> find_interfaces(const Settings& settings);

// The one that an info from fi_getinfo stands for. Fails if there is none.
Interface interface_for(const fi_info& info, const Settings& settings);

}  // namespace weft::verbs
