// Links that are slow or down. No file says what was intended, so each is judged by its neighbours.
#include <algorithm>
#include <set>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/analysis/levels.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

Rate faster(Rate a, Rate b) { return b.megabits() > a.megabits() ? b : a; }

// The rates of some of a switch's cables.
class RateTally {
 public:
  void add(Rate rate) {
    auto& [count, example] = by_megabits_[rate.megabits()];
    example = rate;
    ++size_;
    if (std::pair(++count, rate.megabits()) <= std::pair(most_, usual_.megabits())) return;
    most_ = count;
    usual_ = rate;
  }
  size_t size() const { return size_; }
  Rate usual() const { return usual_; }  // in a tie, the faster

 private:
  std::map<uint32_t, std::pair<size_t, Rate>> by_megabits_;
  size_t size_ = 0;
  size_t most_ = 0;
  Rate usual_;
};

// Hosts are often slower than trunks by design, and trunks are never meant to be slower than hosts.
struct SwitchRates {
  RateTally hosts;
  RateTally trunks;

  Rate expected(bool is_trunk) const {
    if (hosts.size() + trunks.size() < 2) return {};
    return !is_trunk && hosts.size() > 1 ? hosts.usual() : faster(hosts.usual(), trunks.usual());
  }
};

// How many switches of one level and size have a cable on each port.
struct PortUse {
  size_t switches = 0;
  std::vector<size_t> cabled;

  void add(const Node& node) {
    ++switches;
    cabled.resize(node.ports.size());
    for (size_t number = 0; number < cabled.size(); ++number) {
      if (node.ports[number].peer) ++cabled[number];
    }
  }

  // Of a port that one of them leaves empty.
  bool is_usual(uint8_t number) const {
    return switches >= 3 && cabled[number] * 10 >= (switches - 1) * 9;
  }
};

class DownLinks {
 public:
  DownLinks(const Topology& topology, bool all_ports, Findings& findings)
      : topology_(topology), all_ports_(all_ports), findings_(findings) {
    for (const Gap& gap : topology.gaps) unknown_.insert(gap.where);
  }

  void examine(NodeId id, const PortUse& use) {
    const std::vector<uint8_t> empty = empty_ports(id);
    const size_t unusual = std::count_if(empty.begin(), empty.end(),
                                         [&](uint8_t number) { return use.is_usual(number); });
    // A switch with many such ports has simply been given fewer cables.
    const size_t cabled = topology_.nodes[id].port_count() - empty.size();
    const bool stands_out = unusual <= std::max<size_t>(cabled / 4, 1);
    for (const uint8_t number : empty) {
      std::string why = own_evidence({id, number});
      if (why.empty() && stands_out && use.is_usual(number)) {
        why = fmt::format(", though {} of the {} switches like it have one there",
                          use.cabled[number], use.switches - 1);
      }
      if (!why.empty() || all_ports_) report({id, number}, why);
    }
  }

  void report(PortRef ref, std::string_view why) {
    findings_.push_back(
        {Finding::Kind::kDown, ref, fmt::format("{} has no link{}", topology_.label(ref), why)});
  }

 private:
  // Those known to have no link. A text file lists no states, so there only its gaps say otherwise.
  std::vector<uint8_t> empty_ports(NodeId id) const {
    std::vector<uint8_t> numbers;
    const bool complete = !unknown_.contains({}) && !unknown_.contains({id, 0});
    for (unsigned number = 1; number <= topology_.nodes[id].port_count(); ++number) {
      const PortRef ref{id, static_cast<uint8_t>(number)};
      const Port& port = topology_.port(ref);
      const bool unstated =
          port.state == PortState::kUnknown && complete && !unknown_.contains(ref);
      if (!port.peer && (port.state == PortState::kDown || unstated)) numbers.push_back(ref.number);
    }
    return numbers;
  }

  std::string own_evidence(PortRef ref) const {
    const PhysicalState physical = topology_.port(ref).physical;
    if (physical == PhysicalState::kTraining || physical == PhysicalState::kRecovering) {
      return fmt::format(": it is stuck {}", name_of(physical));
    }
    const auto errors = topology_.errors.find(ref);
    if (errors == topology_.errors.end() || errors->second[kLinkDowned] == 0) return {};
    return fmt::format(", and has lost one {}", counted(errors->second[kLinkDowned], "time"));
  }

  const Topology& topology_;
  bool all_ports_;
  Findings& findings_;
  std::set<PortRef> unknown_;
};

}  // namespace

void find_slow_links(const Topology& topology, Findings& findings) {
  const auto on_switch = [&](PortRef ref) { return topology.nodes[ref.node].is_switch(); };
  std::vector<Cable> cables = topology.cables();
  std::erase_if(cables, [&](const Cable& c) { return !c.rate.known() || !on_switch(c.a); });
  std::map<NodeId, SwitchRates> rates;
  for (const Cable& cable : cables) {
    (on_switch(cable.b) ? rates[cable.a.node].trunks : rates[cable.a.node].hosts).add(cable.rate);
    if (on_switch(cable.b)) rates[cable.b.node].trunks.add(cable.rate);
  }
  for (const Cable& cable : cables) {
    Rate expected = rates[cable.a.node].expected(on_switch(cable.b));
    if (on_switch(cable.b)) {  // it cannot be faster than the older switch
      const Rate other = rates[cable.b.node].expected(true);
      if (!expected.known() || (other.known() && other.megabits() < expected.megabits())) {
        expected = other;
      }
    }
    if (cable.rate.megabits() >= expected.megabits()) continue;
    findings.push_back({Finding::Kind::kSlow, cable.a,
                        fmt::format("{} runs at {}, its neighbours at {}", topology.label(cable),
                                    cable.rate.str(), expected.str())});
  }
}

void find_down_links(const Topology& topology, bool all_ports, Findings& findings) {
  const Levels levels(topology);
  std::map<std::pair<unsigned, uint8_t>, PortUse> uses;
  const auto use_of = [&](NodeId id) -> PortUse& {
    return uses[{levels.level[id], topology.nodes[id].port_count()}];
  };
  for (const NodeId id : levels.switches) use_of(id).add(topology.nodes[id]);
  DownLinks down(topology, all_ports, findings);
  for (const NodeId id : levels.switches) down.examine(id, use_of(id));

  const PortRef origin = topology.origin;
  if (origin && !topology.nodes[origin.node].is_switch() && !topology.port(origin).peer &&
      topology.port(origin).state == PortState::kDown) {
    down.report(origin, ", and it is where the scan began");
  }
}

}  // namespace weft::mgmt
