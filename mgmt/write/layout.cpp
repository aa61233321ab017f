#include "mgmt/write/layout.hpp"

#include <algorithm>
#include <numeric>

#include "mgmt/analysis/levels.hpp"

namespace weft::mgmt {
namespace {

// Sets of switches that are joined by the cables seen so far.
class Pods {
 public:
  explicit Pods(size_t nodes) : parent_(nodes) { std::iota(parent_.begin(), parent_.end(), 0); }

  NodeId of(NodeId id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }
  void join(NodeId a, NodeId b) { parent_[of(a)] = of(b); }

 private:
  std::vector<NodeId> parent_;
};

// The switches of a level share a panel if the levels up to theirs join them; leaves, if the level
// above does. So all of a panel's upward cables lead to one other panel.
std::vector<Panel> group_switches(const Topology& topology) {
  const Levels levels(topology);
  Pods pods(topology.nodes.size());
  std::vector<Panel> panels;
  std::map<std::pair<unsigned, NodeId>, size_t> panel_of_pod;
  auto unjoined = levels.switches.begin();
  for (const NodeId id : levels.switches) {
    const unsigned level = levels.level[id];
    const unsigned reach = std::max(level, 1U);
    for (; unjoined != levels.switches.end() && levels.level[*unjoined] <= reach; ++unjoined) {
      for (const NodeId other : levels.neighbours[*unjoined]) {
        if (levels.level[other] <= reach) pods.join(*unjoined, other);
      }
    }
    const auto [entry, is_new] = panel_of_pod.try_emplace({level, pods.of(id)}, panels.size());
    if (is_new) panels.push_back({level});
    panels[entry->second].cards.push_back(id);
  }
  return panels;
}

// Adapters that no switch's card would show.
Panel switchless_nodes(const Topology& topology) {
  Panel panel;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    const Node& node = topology.nodes[id];
    const bool folded = std::any_of(node.ports.begin(), node.ports.end(), [&](const Port& port) {
      return port.peer && topology.nodes[port.peer.node].is_switch();
    });
    if (!node.is_switch() && !folded) panel.cards.push_back(id);
  }
  return panel;
}

void count_cables(const Topology& topology, Layout& layout) {
  for (const Cable& cable : topology.cables()) {
    const auto a = layout.cards.find(cable.a.node);
    const auto b = layout.cards.find(cable.b.node);
    if (a == layout.cards.end() || b == layout.cards.end()) continue;
    const auto [lower, upper] = std::minmax(a->second.panel, b->second.panel);
    Panel& panel = layout.panels[lower];
    (lower == upper ? panel.inside : panel.upward).add(cable.rate);
    if (lower != upper) panel.parent = upper;
  }
}

// Each panel, followed by those below it.
std::vector<size_t> drawing_order(const std::vector<Panel>& panels) {
  std::vector<std::vector<size_t>> children(panels.size());
  std::vector<size_t> stack;
  for (size_t i = panels.size(); i-- > 0;) {
    (panels[i].parent ? children[*panels[i].parent] : stack).push_back(i);
  }
  std::vector<size_t> order;
  while (!stack.empty()) {
    order.push_back(stack.back());
    stack.pop_back();
    stack.insert(stack.end(), children[order.back()].begin(), children[order.back()].end());
  }
  return order;
}

int choose_columns(const std::vector<Panel>& panels) {
  constexpr size_t kFewest = 9;  // room for the messages
  constexpr size_t kMostInOneRow = 14;
  constexpr size_t kWhenWrapping = 11;
  size_t largest = 0;
  for (const Panel& panel : panels) largest = std::max(largest, panel.cards.size());
  return static_cast<int>(largest > kMostInOneRow ? kWhenWrapping : std::max(largest, kFewest));
}

int rows_for(size_t items, int per_row) {
  return (static_cast<int>(items) + per_row - 1) / per_row;
}

void place_cards(const Topology& topology, int columns, Panel& panel, Layout& layout) {
  constexpr int kPitch = Layout::kCardWidth + Layout::kCardGap;
  uint8_t ports = 0;
  for (const NodeId id : panel.cards) ports = std::max(ports, topology.nodes[id].port_count());
  panel.card_height =
      Layout::kCardText + rows_for(ports, Layout::kPortsPerRow) * Layout::kPortPitch + 6;
  const int row_pitch = panel.card_height + Layout::kCardGap;
  const int count = static_cast<int>(panel.cards.size());
  const int indent = panel.one_row ? (columns - count) * kPitch / 2 : 0;
  for (int i = 0; i < count; ++i) {
    layout.cards[panel.cards[i]].corner = {
        Layout::kLeft + Layout::kPadding + indent + i % columns * kPitch,
        panel.top + Layout::kPanelHeading + i / columns * row_pitch};
  }
  panel.height = Layout::kPanelHeading + rows_for(count, columns) * row_pitch + 4;
}

}  // namespace

Layout::Layout(const Topology& topology, int top) : panels(group_switches(topology)), height(top) {
  if (Panel rest = switchless_nodes(topology); !rest.cards.empty()) panels.push_back(rest);
  for (size_t i = 0; i < panels.size(); ++i) {
    for (const NodeId id : panels[i].cards) cards[id].panel = i;
  }
  count_cables(topology, *this);

  const int columns = choose_columns(panels);
  panel_width = 2 * kPadding + columns * (kCardWidth + kCardGap) - kCardGap;
  width = kLeft + panel_width + kMargin;
  std::vector<size_t> children(panels.size());
  for (const Panel& panel : panels) {
    if (panel.parent) ++children[*panel.parent];
  }
  for (const size_t i : drawing_order(panels)) {
    Panel& panel = panels[i];
    panel.one_row = static_cast<int>(panel.cards.size()) <= columns;
    panel.single_cables = panel.parent && children[*panel.parent] == 1 && panel.one_row &&
                          panels[*panel.parent].one_row;
    panel.top = height + (panel.single_cables ? 90 : 18);
    place_cards(topology, columns, panel, *this);
    height = panel.top + panel.height;
  }
  height += kMargin;
}

}  // namespace weft::mgmt
