#pragma once

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// The NUMA node of the device, or -1 if it has none.
int numa_node_of(const Device& device);
// From the nearest CPU that the calling thread may run on, in the kernel's units. A device with no
// node is as near as can be.
unsigned distance_to(int numa_node);
// From the PCI device with this address: 0 below the same root port, 1 on the same NUMA node, and
// otherwise 2.
unsigned distance_between(const Device& device, const std::string& pci_address);

}  // namespace weft::verbs
