#include "mgmt/analysis/levels.hpp"

#include <algorithm>
#include <climits>
#include <tuple>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

constexpr unsigned kUnplaced = UINT_MAX;

// For each switch at `level`, how many of `others` it is cabled to.
std::map<NodeId, size_t> count_shared(const Levels& levels, const std::vector<NodeId>& others,
                                      unsigned level) {
  std::map<NodeId, size_t> shared;
  for (const NodeId other : others) {
    for (const NodeId id : levels.neighbours[other]) {
      if (levels.level[id] == level) ++shared[id];
    }
  }
  return shared;
}

std::vector<NodeId> neighbours_at(const Levels& levels, NodeId id, unsigned level) {
  std::vector<NodeId> found = levels.neighbours[id];
  std::erase_if(found, [&](NodeId other) { return levels.level[other] != level; });
  return found;
}

// Returns the switches in the order in which it placed them.
std::vector<NodeId> spread_upwards(Levels& levels, std::vector<NodeId> queue) {
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const NodeId neighbour : levels.neighbours[queue[next]]) {
      if (levels.level[neighbour] != kUnplaced) continue;
      levels.level[neighbour] = levels.level[queue[next]] + 1;
      queue.push_back(neighbour);
    }
  }
  return queue;
}

// A core's neighbours have leaves too, but each has other ones.
bool joins_pods(const Levels& levels, NodeId id) {
  const std::vector<NodeId>& neighbours = levels.neighbours[id];
  const auto has_leaves = [&](NodeId other) { return !neighbours_at(levels, other, 0).empty(); };
  const auto shared = count_shared(levels, neighbours, 0);
  return neighbours.size() > 1 && std::all_of(neighbours.begin(), neighbours.end(), has_leaves) &&
         std::all_of(shared.begin(), shared.end(), [](auto each) { return each.second == 1; });
}

// Those with the most hosts come first, so that a spine or a core with a host or two stays one.
std::vector<NodeId> choose_leaves(Levels& levels) {
  std::vector<NodeId> candidates = levels.switches;
  std::erase_if(candidates, [&](NodeId id) { return levels.hosts[id] == 0; });
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](NodeId a, NodeId b) { return levels.hosts[a] > levels.hosts[b]; });
  std::vector<NodeId> leaves;
  for (const NodeId id : candidates) {
    if (!neighbours_at(levels, id, 0).empty()) continue;
    if (2 * levels.hosts[id] <= levels.hosts[candidates[0]] && joins_pods(levels, id)) continue;
    levels.level[id] = 0;
    leaves.push_back(id);
  }
  return leaves;
}

// Whether a switch two levels down is cabled to mostly the same switches in between.
bool has_twin_below(const Levels& levels, NodeId id, const std::vector<NodeId>& between) {
  const unsigned level = levels.level[id];
  const auto shared = count_shared(levels, between, level - 2);
  return std::any_of(shared.begin(), shared.end(), [&](auto twin) {
    return 2 * twin.second > between.size() &&
           2 * twin.second > neighbours_at(levels, twin.first, level - 1).size();
  });
}

// By its distance from the hosts, a leaf that has none would be above the spines, and a pod that
// has none above the cores. `order` has the switches by that distance.
void fold_hostless(Levels& levels, const std::vector<NodeId>& order) {
  std::vector<unsigned> folded = levels.level;
  for (const NodeId id : order) {
    const unsigned level = levels.level[id];
    if (level < 2 || levels.hosts[id] != 0) continue;
    const std::vector<NodeId> nearer = neighbours_at(levels, id, level - 1);
    const auto is_folded = [&](NodeId other) { return folded[other] != levels.level[other]; };
    if (std::all_of(nearer.begin(), nearer.end(), is_folded)) {
      folded[id] = std::max(folded[nearer.front()], 1U) - 1;
    } else if (has_twin_below(levels, id, nearer)) {
      folded[id] = level - 2;
    }
  }
  levels.level = std::move(folded);
}

}  // namespace

Levels::Levels(const Topology& topology)
    : level(topology.nodes.size(), kUnplaced),
      neighbours(topology.nodes.size()),
      hosts(topology.nodes.size()) {
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    if (!topology.nodes[id].is_switch()) continue;
    switches.push_back(id);
    std::vector<NodeId>& list = neighbours[id];
    for (const Port& port : topology.nodes[id].ports) {
      const NodeId peer = port.peer.node;
      if (port.peer && is_host(topology.nodes[peer])) ++hosts[id];
      if (!port.peer || peer == id || !topology.nodes[peer].is_switch()) continue;
      if (std::find(list.begin(), list.end(), peer) == list.end()) list.push_back(peer);
    }
  }
  fold_hostless(*this, spread_upwards(*this, choose_leaves(*this)));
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

bool is_host(const Node& node) {
  return !node.is_switch() && !node.description.str().ends_with("Aggregation Node");
}

Text short_name(const Node& node) {
  std::string name = node.description.str();
  const size_t model = name.rfind(':');
  const size_t slot = name.find('/', model);
  if (name.starts_with("MF0;") && slot != name.npos) {
    name = name.substr(4, model - 4) + name.substr(slot);
    if (name.ends_with("/U1")) name.resize(name.size() - 3);
  }
  return Text(name.empty() ? guid_text(node.guid) : name);
}

}  // namespace weft::mgmt
