// Compares by port GUIDs, which every file format has. LIDs come and go, and are not compared.
#include <algorithm>
#include <map>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

using EndKey = std::pair<uint64_t, uint8_t>;

// One of the two topologies, indexed for the comparison.
struct Side {
  explicit Side(const Topology& of) : topology(of) {
    for (NodeId id = 0; id < of.nodes.size(); ++id) {
      for (const Port& port : of.nodes[id].ports) {
        if (port.guid != 0) by_port_guid.emplace(port.guid, id);
      }
      by_node_guid.emplace(of.nodes[id].guid, id);
    }
    for (const Cable& cable : of.cables()) {
      const EndKey a = key(cable.a);
      const EndKey b = key(cable.b);
      unmatched.emplace(std::pair(std::min(a, b), std::max(a, b)), cable);
    }
  }

  EndKey key(PortRef ref) const {
    const uint64_t guid = topology.addressed(ref).guid;
    return {guid != 0 ? guid : topology.nodes[ref.node].guid, ref.number};
  }

  // This side's node for one of the other's.
  NodeId counterpart(const Node& node) const {
    for (const Port& port : node.ports) {
      if (const auto it = by_port_guid.find(port.guid); it != by_port_guid.end()) return it->second;
    }
    const auto it = by_node_guid.find(node.guid);
    return it != by_node_guid.end() ? it->second : kNoNode;
  }

  bool is_ambiguous(NodeId id) const { return counterpart(topology.nodes[id]) != id; }

  const Topology& topology;
  std::map<uint64_t, NodeId> by_port_guid;
  std::map<uint64_t, NodeId> by_node_guid;
  std::multimap<std::pair<EndKey, EndKey>, Cable> unmatched;
};

class Comparison {
 public:
  Comparison(const Topology& before, const Topology& after) : old_(before), new_(after) {}

  Findings run() && {
    for (const Gap& gap : old_.topology.gaps) {
      report(Finding::Kind::kIncomplete, {}, "before: " + old_.topology.label(gap));
    }
    for (const Gap& gap : new_.topology.gaps) {
      report(Finding::Kind::kIncomplete, gap.where, "after: " + new_.topology.label(gap));
    }
    compare_nodes();
    match_kept_cables();
    match_moved_cables();
    report_unmatched(old_, new_, Finding::Kind::kLost);
    report_unmatched(new_, old_, Finding::Kind::kAdded);
    sort_by_kind(findings_);
    return std::move(findings_);
  }

 private:
  void report(Finding::Kind kind, PortRef where, std::string message) {
    findings_.push_back({kind, where, std::move(message)});
  }

  void compare_nodes() {
    for (NodeId id = 0; id < new_.topology.nodes.size(); ++id) {
      const Node& node = new_.topology.nodes[id];
      const NodeId earlier = old_.counterpart(node);
      if (earlier == kNoNode || new_.is_ambiguous(id)) continue;
      const Text& was = old_.topology.nodes[earlier].description;
      if (was == node.description || was == Text() || node.description == Text()) continue;
      report(Finding::Kind::kChanged, {id, 0},
             fmt::format("{} was called {}", new_.topology.label(id), was.quoted()));
    }
  }

  void match_kept_cables() {
    for (auto it = new_.unmatched.begin(); it != new_.unmatched.end();) {
      const auto earlier = old_.unmatched.lower_bound(it->first);
      if (earlier == old_.unmatched.end() || earlier->first != it->first) {
        ++it;
        continue;
      }
      Cable was = earlier->second;
      if (old_.key(was.a) != new_.key(it->second.a)) std::swap(was.a, was.b);
      compare_cables(was, it->second);
      compare_errors(was.a, it->second.a);
      if (was.a != was.b) compare_errors(was.b, it->second.b);
      old_.unmatched.erase(earlier);
      it = new_.unmatched.erase(it);
    }
  }

  // A cable has moved if one end has stayed: the host's, or either end of a trunk.
  void match_moved_cables() {
    std::map<EndKey, std::pair<EndKey, EndKey>> by_end;
    for (const auto& [ends, cable] : old_.unmatched) {
      for (const PortRef end : anchors(old_.topology, cable)) by_end.emplace(old_.key(end), ends);
    }
    std::erase_if(new_.unmatched, [&](const auto& entry) {
      for (const PortRef end : anchors(new_.topology, entry.second)) {
        const auto ends = by_end.find(new_.key(end));
        if (ends == by_end.end()) continue;
        const auto earlier = old_.unmatched.extract(ends->second);
        if (earlier.empty()) continue;
        report_move(earlier.mapped(), entry.second, end);
        return true;
      }
      return false;
    });
  }

  static std::vector<PortRef> anchors(const Topology& topology, const Cable& cable) {
    if (topology.nodes[cable.a.node].type != topology.nodes[cable.b.node].type) return {cable.b};
    return {cable.a, cable.b};
  }

  void report_move(const Cable& was, const Cable& now, PortRef stayed) {
    const PortRef from = old_.key(was.a) == new_.key(stayed) ? was.b : was.a;
    report(Finding::Kind::kMoved, stayed,
           fmt::format("{} was on {}, and is now on {}", new_.topology.label(stayed),
                       old_.topology.label(from),
                       new_.topology.label(new_.topology.port(stayed).peer)));
    compare_cables(was, now);
  }

  void compare_cables(const Cable& was, const Cable& now) {
    if (was.rate.known() && now.rate.known() && was.rate != now.rate) {
      const bool slower = now.rate.megabits() < was.rate.megabits();
      report(slower ? Finding::Kind::kDegraded : Finding::Kind::kChanged, now.a,
             fmt::format("{} ran at {}, and now runs at {}", new_.topology.label(now),
                         was.rate.str(), now.rate.str()));
    }
    const PortState state = lower_state(new_.topology, now);
    if (lower_state(old_.topology, was) == PortState::kActive && state != PortState::kActive &&
        state != PortState::kUnknown) {
      report(Finding::Kind::kDegraded, now.a,
             fmt::format("{} was active, and is now {}", new_.topology.label(now), name_of(state)));
    }
  }

  static PortState lower_state(const Topology& topology, const Cable& cable) {
    return std::min(topology.port(cable.a).state, topology.port(cable.b).state);
  }

  void compare_errors(PortRef was, PortRef now) {
    const auto later = new_.topology.errors.find(now);
    if (!old_.topology.counters_read || later == new_.topology.errors.end()) return;
    ErrorCounts rise = later->second;
    if (const auto it = old_.topology.errors.find(was); it != old_.topology.errors.end()) {
      for (size_t i = 0; i < rise.size(); ++i) {  // one that fell was reset, and is all new
        if (rise[i] >= it->second[i]) rise[i] = static_cast<uint16_t>(rise[i] - it->second[i]);
      }
    }
    if (rise == ErrorCounts{}) return;
    report(
        Finding::Kind::kDegraded, now,
        fmt::format("{} has new errors: {}", new_.topology.label(now), describe_errors(rise, 0)));
  }

  // What `side` alone has. A node's cables go without saying.
  void report_unmatched(const Side& side, const Side& other, Finding::Kind kind) {
    const Topology& topology = side.topology;
    const auto here = [&](PortRef ref) { return &side == &new_ ? ref : PortRef(); };
    const auto alone = [&](NodeId id) { return other.counterpart(topology.nodes[id]) == kNoNode; };
    for (NodeId id = 0; id < topology.nodes.size(); ++id) {
      if (!alone(id)) continue;
      const Node& node = topology.nodes[id];
      std::string message = fmt::format("{} {}", name_of(node.type), topology.label(id));
      for (const Port& port : node.ports) {
        if (port.peer && !node.is_switch()) message += ", on " + topology.label(port.peer);
      }
      report(kind, here({id, 0}), std::move(message));
    }
    for (const auto& [ends, cable] : side.unmatched) {
      if (alone(cable.a.node) || alone(cable.b.node)) continue;
      report(kind, here(cable.a), "the cable from " + topology.label(cable));
    }
  }

  Side old_;
  Side new_;
  Findings findings_;
};

}  // namespace

std::vector<Finding> diff(const Topology& before, const Topology& after) {
  return Comparison(before, after).run();
}

}  // namespace weft::mgmt
