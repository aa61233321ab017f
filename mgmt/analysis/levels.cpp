#include "mgmt/analysis/levels.hpp"

#include <algorithm>
#include <climits>
#include <tuple>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

constexpr unsigned kUnplaced = UINT_MAX;

// A switch may carry an adapter of its own, for reductions in the network.
size_t count_hosts(const Topology& topology, const Node& node) {
  return std::count_if(node.ports.begin(), node.ports.end(), [&](const Port& port) {
    if (!port.peer) return false;
    const Node& peer = topology.nodes[port.peer.node];
    return !peer.is_switch() && !peer.description.str().ends_with("Aggregation Node");
  });
}

void spread_upwards(Levels& levels, std::vector<NodeId> queue) {
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const NodeId neighbour : levels.neighbours[queue[next]]) {
      if (levels.level[neighbour] != kUnplaced) continue;
      levels.level[neighbour] = levels.level[queue[next]] + 1;
      queue.push_back(neighbour);
    }
  }
}

// Those with the most hosts come first, so that a spine with a host or two stays a spine.
std::vector<NodeId> choose_leaves(const Topology& topology, Levels& levels) {
  std::vector<std::pair<size_t, NodeId>> candidates;
  for (const NodeId id : levels.switches) {
    if (const size_t hosts = count_hosts(topology, topology.nodes[id])) {
      candidates.emplace_back(SIZE_MAX - hosts, id);
    }
  }
  std::sort(candidates.begin(), candidates.end());
  std::vector<NodeId> leaves;
  const auto is_leaf = [&](NodeId id) { return levels.level[id] == 0; };
  for (const auto& [rank, id] : candidates) {
    if (std::any_of(levels.neighbours[id].begin(), levels.neighbours[id].end(), is_leaf)) continue;
    levels.level[id] = 0;
    leaves.push_back(id);
  }
  return leaves;
}

}  // namespace

Levels::Levels(const Topology& topology)
    : level(topology.nodes.size(), kUnplaced), neighbours(topology.nodes.size()) {
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    if (!topology.nodes[id].is_switch()) continue;
    switches.push_back(id);
    std::vector<NodeId>& list = neighbours[id];
    for (const Port& port : topology.nodes[id].ports) {
      const NodeId peer = port.peer.node;
      if (!port.peer || peer == id || !topology.nodes[peer].is_switch()) continue;
      if (std::find(list.begin(), list.end(), peer) == list.end()) list.push_back(peer);
    }
  }
  spread_upwards(*this, choose_leaves(topology, *this));
  for (const NodeId id : switches) {  // parts that have no host
    if (level[id] != kUnplaced) continue;
    level[id] = 0;
    spread_upwards(*this, {id});
  }
  const auto key = [&](NodeId id) {
    return std::tie(level[id], topology.nodes[id].description.str(), topology.nodes[id].guid);
  };
  std::stable_sort(switches.begin(), switches.end(),
                   [&](NodeId a, NodeId b) { return key(a) < key(b); });
}

Text short_name(const Node& node) {
  std::string_view name = node.description.str();
  if (name.starts_with("MF0;") && name.ends_with("/U1")) name = name.substr(4, name.find(':') - 4);
  return Text(name.empty() ? guid_text(node.guid) : name);
}

}  // namespace weft::mgmt
