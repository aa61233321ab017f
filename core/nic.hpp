#pragma once

#include <rdma/fabric.h>

#include <optional>
#include <string>

namespace weft {

// What a fid_nic says. An empty text is reported as null.
struct NicFacts {
  std::string name;
  std::string device_id;
  std::string device_version;
  std::string vendor_id;
  std::string driver;
  std::string firmware;
  std::optional<fi_pci_attr> pci;
  std::string address;
  size_t mtu = 0;
  size_t speed = 0;  // bits per second
  std::string network_type;
};

// For fi_info::nic, which libfabric copies and closes through the fid's operations.
fid_nic* make_nic(NicFacts facts);

}  // namespace weft
