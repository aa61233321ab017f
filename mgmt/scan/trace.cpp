// Routes, as the switches' forwarding tables have them.
#include <algorithm>
#include <weft/mgmt/discovery.hpp>
#include <weft/mgmt/queries.hpp>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

using SwitchRoutes = std::map<NodeId, Route>;

// Shortest directed routes from the local port, which work whatever the tables hold.
SwitchRoutes routes_to_switches(MadPort& port, const Topology& topology) {
  const NodeInfo local = query_node_info(port, Route());
  const PortRef start = topology.find(guid_text(local.port_guid));
  SwitchRoutes routes{{start.node, Route()}};
  std::vector<NodeId> queue{start.node};
  for (size_t next = 0; next < queue.size(); ++next) {
    const Node& node = topology.nodes[queue[next]];
    const Route route = routes.at(queue[next]);
    if (route.hops().size() == Route::kMaxHops) continue;
    for (unsigned number = 1; number <= node.port_count(); ++number) {
      const PortRef peer = node.ports[number].peer;
      if (!node.is_switch() && number != start.number) continue;
      if (!peer || !topology.nodes[peer.node].is_switch()) continue;
      if (routes.try_emplace(peer.node, route.then(static_cast<uint8_t>(number))).second) {
        queue.push_back(peer.node);
      }
    }
  }
  return routes;
}

class Tracer {
 public:
  Tracer(MadPort& port, const Topology& topology, PortRef to)
      : port_(port),
        topology_(topology),
        routes_(routes_to_switches(port, topology)),
        to_(to),
        lid_(topology.addressed(to).lid) {}

  // Throws where the packet would be lost.
  void follow(PortRef at, std::vector<PortRef>& hops) {
    if (lid_ == 0) stop(to_, "has no LID");
    while (!has_arrived(at)) {
      const bool on_switch = topology_.nodes[at.node].is_switch();
      if (!on_switch && !hops.empty()) stop(at, fmt::format("gets the packets for LID {}", lid_));
      const PortRef out = on_switch ? forward(at.node) : at;
      if (std::find(hops.begin(), hops.end(), out) != hops.end()) {
        stop({at.node, 0}, "is reached twice: the forwarding tables have a loop");
      }
      at = cross(out);
      hops.push_back(out);
    }
  }

 private:
  [[noreturn]] void stop(PortRef where, std::string_view why) const {
    throw Error(fmt::format("{} {}", topology_.label(where), why));
  }

  bool has_arrived(PortRef at) const {
    return at == to_ || (at.node == to_.node && topology_.nodes[at.node].is_switch());
  }

  PortRef forward(NodeId node) {
    const auto route = routes_.find(node);
    if (route == routes_.end()) stop({node, 0}, "cannot be reached from this port");
    PortRef out{node, kNoRoute};
    try {
      out.number = query_forwarding_entry(port_, route->second, lid_);
    } catch (const MadError& error) {
      stop({node, 0}, fmt::format("does not give its forwarding table: {}", error.what()));
    }
    if (out.number == 0 || out.number == kNoRoute || !topology_.has(out)) {
      stop({node, 0}, fmt::format("has no route to LID {}", lid_));
    }
    return out;
  }

  PortRef cross(PortRef out) const {
    const Port& port = topology_.port(out);
    if (port.state != PortState::kActive && port.state != PortState::kUnknown) {
      stop(out, fmt::format("is on the route, but is {}", name_of(port.state)));
    }
    if (!port.peer) stop(out, "is on the route, but the scan did not get beyond it");
    return port.peer;
  }

  MadPort& port_;
  const Topology& topology_;
  SwitchRoutes routes_;
  PortRef to_;
  uint16_t lid_;
};

}  // namespace

Trace trace_route(MadPort& port, const Topology& topology, PortRef from, PortRef to) {
  Tracer tracer(port, topology, to);
  Trace trace;
  try {
    tracer.follow(from, trace.hops);
  } catch (const Error& error) {
    trace.failure = error.what();
  }
  return trace;
}

// Route::then() ends a loop in the tables.
Route route_to_lid(MadPort& port, uint16_t lid) {
  for (Route route;;) {
    const NodeInfo node = query_node_info(port, route);
    const bool is_switch = node.type == NodeType::kSwitch;
    const PortInfo own = query_port_info(port, route, is_switch ? 0 : node.arrival_port);
    if (own.lid != 0 && lid >= own.lid && lid - own.lid < 1 << own.lmc) return route;
    uint8_t out = route.hops().empty() ? node.arrival_port : kNoRoute;
    if (is_switch) out = query_forwarding_entry(port, route, lid);
    if (out == 0 || out == kNoRoute || out > node.port_count) {
      throw Error(fmt::format("no route to LID {} beyond node {} (route {})", lid,
                              guid_text(node.guid), route.str()));
    }
    route = route.then(out);
  }
}

}  // namespace weft::mgmt
