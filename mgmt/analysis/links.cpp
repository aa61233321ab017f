// Links that are slow or down. No file says what was intended, so each is judged by its neighbours.
#include <algorithm>
#include <bitset>
#include <set>
#include <unordered_map>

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

using PortSet = std::bitset<256>;

PortSet cabled_ports(const Node& node) {
  PortSet ports;
  for (size_t number = 1; number < node.ports.size(); ++number) {
    ports[number] = bool(node.ports[number].peer);
  }
  return ports;
}

// The way in which the switches of one level and size are cabled, if most of them have one.
class Cabling {
 public:
  void add(const Node& node) {
    const PortSet ports = cabled_ports(node);
    ++switches_;
    if (++counts_[ports] <= most_) return;
    ++most_;
    usual_ = ports;
  }

  // A switch that lacks many has simply been given fewer cables.
  PortSet missing_from(const Node& node) const {
    const PortSet missing = usual_ & ~cabled_ports(node);
    const bool few = missing.count() <= std::max<size_t>(usual_.count() / 4, 1);
    return 2 * most_ > switches_ && few ? missing : PortSet();
  }

  std::string remark() const {
    return fmt::format(
        ", though {} of the {} switches at its level are cabled alike, with one there", most_,
        switches_);
  }

 private:
  std::unordered_map<PortSet, size_t> counts_;
  size_t switches_ = 0;
  size_t most_ = 0;
  PortSet usual_;
};

class DownLinks {
 public:
  DownLinks(const Topology& topology, bool all_ports, Findings& findings)
      : topology_(topology), all_ports_(all_ports), findings_(findings) {
    for (const Gap& gap : topology.gaps) unknown_.insert(gap.where);
  }

  void examine(NodeId id, const Cabling& cabling) {
    const PortSet missing = cabling.missing_from(topology_.nodes[id]);
    for (const uint8_t number : empty_ports(id)) {
      std::string why = own_evidence({id, number});
      if (why.empty() && missing[number]) why = cabling.remark();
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
  std::map<std::pair<unsigned, uint8_t>, Cabling> cablings;
  const auto cabling_of = [&](NodeId id) -> Cabling& {
    return cablings[{levels.level[id], topology.nodes[id].port_count()}];
  };
  for (const NodeId id : levels.switches) cabling_of(id).add(topology.nodes[id]);
  DownLinks down(topology, all_ports, findings);
  for (const NodeId id : levels.switches) down.examine(id, cabling_of(id));

  const PortRef origin = topology.origin;
  if (origin && !topology.nodes[origin.node].is_switch() && !topology.port(origin).peer &&
      topology.port(origin).state == PortState::kDown) {
    down.report(origin, ", and it is where the scan began");
  }
}

}  // namespace weft::mgmt
