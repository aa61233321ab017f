#include "mgmt/analysis/structure.hpp"

#include <set>

#include "mgmt/analysis/levels.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

size_t count_below(const Levels& levels, NodeId id) {
  return std::count_if(levels.neighbours[id].begin(), levels.neighbours[id].end(),
                       [&](NodeId other) { return levels.level[other] < levels.level[id]; });
}

// A switch with hosts is placed above any leaf that it is cabled to. It is a spine only if it has
// few hosts and serves as many leaves as the spines beside it do, or nearly.
bool is_spine(const Topology& topology, const Levels& levels, NodeId id) {
  const size_t hosts = levels.hosts[id];
  if (hosts == 0 || levels.level[id] > 1) return true;
  size_t cables = 0;
  NodeId fullest = id;
  for (const Port& port : topology.nodes[id].ports) {
    if (!port.peer || levels.level[port.peer.node] != 0) continue;
    ++cables;
    if (levels.hosts[port.peer.node] > levels.hosts[fullest]) fullest = port.peer.node;
  }
  if (fullest == id || cables <= hosts) return false;
  const size_t leaves = count_below(levels, id);
  return std::all_of(levels.neighbours[fullest].begin(), levels.neighbours[fullest].end(),
                     [&](NodeId spine) { return count_below(levels, spine) < 2 * leaves; });
}

// A text file lists no port states, so there only its gaps say that a port may have a link.
void find_empty_ports(const Node& node, const std::set<PortRef>& gaps, Wiring& wiring) {
  const bool complete = !gaps.contains({}) && !gaps.contains({wiring.id, 0});
  const bool split_ready = is_split_ready(node);
  for (unsigned number = 1; number <= node.port_count(); ++number) {
    const Port& port = node.ports[number];
    if (port.peer) continue;
    const bool unstated = port.state == PortState::kUnknown && complete &&
                          !gaps.contains({wiring.id, static_cast<uint8_t>(number)});
    wiring.empty[number] = port.state == PortState::kDown || unstated;
    wiring.fully_scanned &= wiring.empty[number];
    wiring.unsplit[number] =
        split_ready && number % 2 == 0 && node.ports[number - 1].rate.lanes != 2;
  }
}

}  // namespace

std::vector<uint8_t> numbers_in(const PortSet& ports) {
  std::vector<uint8_t> numbers;
  for (size_t number = 1, left = ports.count(); left != 0 && number < ports.size(); ++number) {
    if (!ports[number]) continue;
    numbers.push_back(static_cast<uint8_t>(number));
    --left;
  }
  return numbers;
}

bool is_split_ready(const Node& node) {
  constexpr uint8_t kFewestPorts = 80;  // an HDR switch's 40 sockets
  for (size_t number = 2; number < node.ports.size(); number += 2) {
    if (node.ports[number].peer && node.ports[number].rate.lanes > 2) return false;
  }
  return node.port_count() >= kFewestPorts;
}

Structure::Structure(const Topology& topology) : topology(topology), index_(topology.nodes.size()) {
  const Levels levels(topology);
  std::set<PortRef> gaps;
  for (const Gap& gap : topology.gaps) gaps.insert(gap.where);
  for (const NodeId id : levels.switches) {
    const bool is_leaf = levels.level[id] == 0 || !is_spine(topology, levels, id);
    index_[id] = switches.size();
    switches.push_back({id, is_leaf ? 0 : levels.level[id], topology.nodes[id].port_count()});
    find_empty_ports(topology.nodes[id], gaps, switches.back());
  }
  for (Wiring& wiring : switches) sort_ports(wiring);
  find_blocks();
}

void Structure::sort_ports(Wiring& wiring) const {
  for (unsigned number = 1; number <= wiring.size; ++number) {
    const PortRef far = peer(wiring, static_cast<uint8_t>(number));
    if (!far) continue;
    if (!topology.nodes[far.node].is_switch()) {
      wiring.hosts[number] = is_host(topology.nodes[far.node]);
    } else if (of(far.node).level == wiring.level + 1) {
      wiring.up.set(number);
      wiring.position = std::min(wiring.position, far.number);
    } else {
      (of(far.node).level + 1 == wiring.level ? wiring.down : wiring.across).set(number);
    }
  }
}

void Structure::find_blocks() {
  std::set<NodeId> placed_below;
  std::set<NodeId> placed_above;
  const auto follow = [&](const Wiring& from, const PortSet& ports, std::set<NodeId>& placed,
                          Switches& list) {
    for (const uint8_t number : numbers_in(ports)) {
      const NodeId far = peer(from, number).node;
      if (placed.insert(far).second) list.push_back(&of(far));
    }
  };
  for (const Wiring& first : switches) {
    if (!placed_below.insert(first.id).second) continue;
    Block block{.lower = {&first}};
    for (size_t low = 0, high = 0; low < block.lower.size(); ++low) {
      follow(*block.lower[low], block.lower[low]->up, placed_above, block.upper);
      for (; high < block.upper.size(); ++high) {
        follow(*block.upper[high], block.upper[high]->down, placed_below, block.lower);
      }
    }
    std::sort(block.lower.begin(), block.lower.end());
    std::sort(block.upper.begin(), block.upper.end());
    blocks.push_back(std::move(block));
  }
}

std::string Structure::label(const Wiring& wiring, const PortSet& ports) const {
  std::string list;
  for (const uint8_t number : numbers_in(ports)) {
    if (!ports[number - 1]) {
      append_item(list, std::to_string(number));
    } else if (number == UINT8_MAX || !ports[number + 1]) {
      list += fmt::format("-{}", number);
    }
  }
  if (list.empty()) return topology.label(wiring.id);
  return fmt::format("{} port{} {}", topology.label(wiring.id), ports.count() > 1 ? "s" : "", list);
}

}  // namespace weft::mgmt
