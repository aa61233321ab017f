#pragma once

#include <rdma/rdma_cma.h>

#include <array>

#include "util/address.hpp"
#include "util/fd.hpp"

// The connection manager's ports, which follow TCP's rules. Each local address has its own, a
// wildcard takes a port on every address of its family, and all users share them.
namespace weft::softverbs {

struct BoundPort {
  Fd socket;  // named after the address, and ready to listen
  uint16_t number = 0;
  std::array<Fd, 2> claims;  // a wildcard's, one for each family that it covers
};

// For port zero it takes a free one, below the range that the kernel hands out. An IPv6 wildcard
// also covers IPv4, unless `v6_only`. Throws EADDRINUSE.
BoundPort bind_port(rdma_port_space space, const Address& address, bool v6_only);

// To the listener at this address, or else to one at a wildcard. False if there is none.
bool connect_to_port(const Fd& socket, rdma_port_space space, const Address& address);

}  // namespace weft::softverbs
