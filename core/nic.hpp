#pragma once

#include <rdma/fabric.h>

namespace weft {

// A deep copy for fi_info::nic, which libfabric copies and closes through the fid's operations.
// An empty text becomes null.
fid_nic* make_nic(const fi_device_attr& device, const fi_bus_attr& bus, const fi_link_attr& link);

}  // namespace weft
