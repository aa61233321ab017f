// Reads the counters of every port, one port at a time.
#include <algorithm>
#include <weft/mgmt/queries.hpp>
#include <weft/mgmt/traffic.hpp>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

// Counters are asked for by LID. Without a subnet manager's work, every request would time out.
bool carries_lid_routed_packets(const Topology& topology) {
  if (!topology.origin) return true;
  const std::vector<Port>& ports = topology.nodes[topology.origin.node].ports;
  return std::any_of(ports.begin() + 1, ports.end(),
                     [](const Port& port) { return port.state == PortState::kActive; });
}

using ReadPort = std::function<void(PortRef, uint16_t lid)>;

void read_node_counters(Topology& topology, NodeId id, const ReadPort& read, Progress& progress) {
  const Node& node = topology.nodes[id];
  for (unsigned number = 1; number <= node.port_count(); ++number) {
    const PortRef ref{id, static_cast<uint8_t>(number)};
    const uint16_t lid = topology.addressed(ref).lid;
    const bool reachable = node.is_switch() || topology.port(ref).state == PortState::kActive;
    if (!reachable || lid == 0 || lid > kMaxUnicastLid) continue;
    try {
      ++progress.requests;
      read(ref, lid);
    } catch (const MadError& error) {
      if (error.kind() == MadError::Kind::kTransport) throw;
      const bool silent = node.is_switch() && error.kind() == MadError::Kind::kTimeout;
      topology.gaps.push_back({silent ? PortRef{id, 0} : ref,
                               Text(fmt::format("cannot read the counters: {}", error.what()))});
      if (silent) return;
    }
  }
}

// Returns false, with a gap, if no port can be reached.
bool read_counters(Topology& topology, const OnProgress& on_progress, const ReadPort& read) {
  if (!carries_lid_routed_packets(topology)) {
    topology.gaps.push_back(
        {{}, Text("cannot read the counters: the starting node has no active link")});
    return false;
  }
  Progress progress;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    read_node_counters(topology, id, read, progress);
    ++progress.nodes;
    if (on_progress) on_progress(progress);
  }
  return true;
}

// An agent that refuses the question still has the plain counters.
CounterCapabilities capabilities_at(MadPort& port, uint16_t lid) {
  try {
    return query_counter_capabilities(port, lid);
  } catch (const MadError& error) {
    if (error.kind() != MadError::Kind::kStatus) throw;
    return {};
  }
}

}  // namespace

// A switch's empty ports are read too: one that has lost its link has counted that.
void read_error_counters(MadPort& port, Topology& topology, const OnProgress& on_progress) {
  topology.errors.clear();
  topology.counters_read = read_counters(topology, on_progress, [&](PortRef ref, uint16_t lid) {
    const ErrorCounts errors = query_port_counters(port, lid, ref.number).errors;
    if (errors != ErrorCounts{}) topology.errors[ref] = errors;
  });
}

Samples sample_traffic(Transport& clock, MadPort& port, Topology& topology,
                       const OnProgress& on_progress) {
  Samples samples;
  std::map<uint16_t, CounterCapabilities> by_lid;
  read_counters(topology, on_progress, [&](PortRef ref, uint16_t lid) {
    if (!topology.port(ref).peer) return;
    if (!by_lid.contains(lid)) by_lid.emplace(lid, capabilities_at(port, lid));
    const TrafficCounters counters = query_traffic_counters(port, lid, ref.number, by_lid[lid]);
    samples[ref] = {by_lid[lid], counters, clock.now()};
  });
  return samples;
}

std::vector<PortTraffic> traffic_since(const Samples& earlier, Transport& clock, MadPort& port,
                                       Topology& topology, const OnProgress& on_progress) {
  std::vector<PortTraffic> traffic;
  if (earlier.empty()) return traffic;
  read_counters(topology, on_progress, [&](PortRef ref, uint16_t lid) {
    const auto first = earlier.find(ref);
    if (first == earlier.end()) return;
    const Sample& was = first->second;
    TrafficCounters rise = query_traffic_counters(port, lid, ref.number, was.capabilities);
    const auto subtract = [](Count& now, Count before) {  // one that fell was reset, and is all new
      if (now.value >= before.value) now.value -= before.value;
    };
    subtract(rise.words_sent, was.counters.words_sent);
    if (rise.transmit_wait) subtract(*rise.transmit_wait, *was.counters.transmit_wait);
    for (size_t i = 0; i < rise.errors.size(); ++i)
      subtract(rise.errors[i], was.counters.errors[i]);
    traffic.push_back({ref, std::chrono::duration<double>(clock.now() - was.time).count(), rise});
  });
  return traffic;
}

}  // namespace weft::mgmt
