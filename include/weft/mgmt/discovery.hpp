// Learning a live subnet: its nodes and cables, its error counters, and its routes.
#pragma once

#include <functional>
#include <weft/mgmt/mad.hpp>
#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

struct DiscoveryOptions {
  static constexpr unsigned kMaxWindow = 256;

  PortName port;
  Route start;
  unsigned max_hops = Route::kMaxHops;  // cables away from the start
  // Requests outstanding. Switches drop management packets for which they have no room.
  unsigned window = 8;
  Patience patience;
};

struct Progress {
  size_t nodes = 0;
  size_t requests = 0;  // retries included
};

// Called after each request ends. It may use a MadPort meanwhile.
using OnProgress = std::function<void(const Progress&)>;

// Walks the subnet by directed routes, on a channel of its own that it closes before it returns.
// Throws if the port cannot be opened or the starting node does not answer. Every later failure
// is one of the result's gaps.
Topology discover(Transport& transport, const DiscoveryOptions& options,
                  const OnProgress& on_progress = {});

// Fills in `topology.errors`, with a gap for each node that does not answer. Needs kPerformance.
void read_error_counters(MadPort& port, Topology& topology, const OnProgress& on_progress = {});

struct Trace {
  std::vector<PortRef> hops;  // the port by which a packet leaves each node
  std::string failure;        // why the packet gets no further; empty if it arrives
};

// Follows the switches' forwarding tables from one port to another's LID. The topology must hold
// the local port. Needs kSubnetByRoute.
Trace trace_route(MadPort& port, const Topology& topology, PortRef from, PortRef to);

// A directed route to a LID, from the forwarding tables alone. Needs kSubnetByRoute.
Route route_to_lid(MadPort& port, uint16_t lid);

}  // namespace weft::mgmt
