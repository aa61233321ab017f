// Single ports that should have a link: by their own state, or by what similar switches have there.
#include <set>
#include <unordered_map>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

// The ports after a switch's last host, which a partly filled leaf leaves empty.
PortSet after_hosts(const Wiring& wiring) {
  return ~PortSet() << (wiring.hosts.any() ? numbers_in(wiring.hosts).back() + 1 : 0);
}

// The cables that no block accounts for, as in a ring or a torus.
PortSet outside_blocks(const Wiring& wiring) {
  return wiring.level == 0 && wiring.up.none() ? wiring.across | wiring.hosts : wiring.across;
}

class PortCheck {
 public:
  PortCheck(const Structure& structure, Verdict& verdict)
      : topology_(structure.topology), verdict_(verdict) {
    for (const Finding& finding : verdict.findings) {
      if (finding.kind != Finding::Kind::kDown) continue;
      reported_.insert(finding.where);
      reported_.insert(finding.also.begin(), finding.also.end());
    }
  }

  void report(PortRef ref, std::string_view why) {
    reported_.insert(ref);
    verdict_.findings.push_back(
        {Finding::Kind::kDown, ref, fmt::format("{} has no link{}", topology_.label(ref), why)});
  }

  void report_once(PortRef ref, std::string_view why) {
    if (!reported_.contains(ref)) report(ref, why);
  }

  void examine_own_state(PortRef ref) {
    const PhysicalState physical = topology_.port(ref).physical;
    if (physical == PhysicalState::kTraining || physical == PhysicalState::kRecovering) {
      return report(ref, fmt::format(": it is stuck {}", name_of(physical)));
    }
    const auto errors = topology_.errors.find(ref);
    if (errors == topology_.errors.end() || errors->second[kLinkDowned] == 0) return;
    report_once(ref, ", and has lost one " + counted(errors->second[kLinkDowned], "time"));
  }

  // `leaves` are of one pod and size.
  void examine_hosts(const Switches& leaves) {
    Pod pod{.leaves = leaves.size()};
    for (const Wiring* leaf : leaves) {
      for (const uint8_t number : numbers_in(leaf->hosts)) ++pod.uses[number];
      if (leaf->hosts.any()) pod.last_position = std::max(pod.last_position, leaf->position);
      pod.most_hosts = std::max(pod.most_hosts, leaf->hosts.count());
    }
    for (size_t number = 1; number < pod.uses.size(); ++number) {
      pod.usual[number] = pod.uses[number] > 1 && 2 * pod.uses[number] >= leaves.size();
    }
    for (const Wiring* leaf : leaves) {
      if ((pod.usual & leaf->vacant() & after_hosts(*leaf)).any()) ++pod.ending_early;
    }
    for (const Wiring* leaf : leaves) examine_leaf(*leaf, pod);
  }

  // `switches` are of one level and size. Without a tree, only their likeness shows the design.
  void examine_likeness(const Switches& switches) {
    std::unordered_map<PortSet, size_t> counts;
    for (const Wiring* each : switches) ++counts[outside_blocks(*each)];
    const auto has_pattern = [&](const Wiring* each) {
      return 2 * counts[outside_blocks(*each)] > switches.size();
    };
    const auto model = std::find_if(switches.begin(), switches.end(), has_pattern);
    if (model == switches.end()) return;
    const PortSet usual = outside_blocks(**model);
    for (const Wiring* each : switches) {
      const PortSet lacking = usual & each->vacant() & ~((*model)->hosts & after_hosts(*each));
      if (outside_blocks(*each).none() || !is_few(lacking.count(), usual.count())) continue;
      for (const uint8_t number : numbers_in(lacking)) {
        report_once({each->id, number},
                    fmt::format(", though {} of the {} switches at its level are cabled alike, "
                                "with one there",
                                counts[usual], switches.size()));
      }
    }
  }

 private:
  struct Pod {
    size_t leaves = 0;
    std::array<size_t, 256> uses{};  // how many leaves have a host on each port
    PortSet usual;                   // the ports on which most of the others have one
    size_t most_hosts = 0;
    size_t ending_early = 0;    // leaves that lack the last of the usual hosts
    uint8_t last_position = 0;  // of a leaf with hosts
  };

  static PortSet lost_hosts(const Wiring& leaf, const Pod& pod) {
    const PortSet lacking = pod.usual & leaf.vacant();
    PortSet lost = lacking & ~after_hosts(leaf);
    const bool has_own_layout = lost.count() > std::max<size_t>(leaf.hosts.count() / 2, 1);
    if (has_own_layout) return {};
    const bool is_filled = leaf.position < pod.last_position && pod.ending_early == 1;
    if (is_filled && is_few(lacking.count(), pod.usual.count())) lost = lacking;
    for (const uint8_t number : numbers_in(leaf.vacant() & leaf.hosts << 1 & leaf.hosts >> 1)) {
      if (pod.uses[number] != 0) lost.set(number);
    }
    return lost;
  }

  void examine_leaf(const Wiring& leaf, const Pod& pod) {
    if (!leaf.fully_scanned) return;
    if (leaf.hosts.none() && leaf.across.none() && leaf.position < pod.last_position) {
      verdict_.findings.push_back(
          {Finding::Kind::kSuspect,
           {leaf.id, 0},
           topology_.label(leaf.id) + " has no hosts, unlike the leaves after it: are they dead?"});
      return;
    }
    const PortSet lost = lost_hosts(leaf, pod);
    for (const uint8_t number : numbers_in(lost)) {
      report_once({leaf.id, number},
                  fmt::format(", though {} of the {} switches under its spines have a host there",
                              pod.uses[number], pod.leaves));
    }
    if (leaf.hosts.count() + lost.count() >= pod.most_hosts || leaf.vacant().none()) return;
    verdict_.doubt(
        Verdict::Doubt::kFewerHosts,
        fmt::format("{} has {}, where another has {}: it is partly filled, or the rest are dead",
                    topology_.label(leaf.id), counted(leaf.hosts.count(), "host"), pod.most_hosts));
  }

  const Topology& topology_;
  Verdict& verdict_;
  std::set<PortRef> reported_;
};

}  // namespace

void find_down_ports(const Structure& structure, bool all_ports, Verdict& verdict) {
  PortCheck check(structure, verdict);
  std::map<std::pair<unsigned, uint8_t>, Switches> by_level;
  for (const Wiring& each : structure.switches) {
    for (const uint8_t number : numbers_in(each.empty)) check.examine_own_state({each.id, number});
    by_level[{each.level, each.size}].push_back(&each);
  }
  for (const Block& block : structure.blocks) {
    if (block.lower.size() < 2 || block.lower.front()->level != 0) continue;
    std::map<uint8_t, Switches> by_size;
    for (const Wiring* leaf : block.lower) by_size[leaf->size].push_back(leaf);
    for (const auto& [size, leaves] : by_size) check.examine_hosts(leaves);
  }
  for (const auto& [level, switches] : by_level) check.examine_likeness(switches);
  if (all_ports) {
    for (const Wiring& each : structure.switches) {
      for (const uint8_t number : numbers_in(each.empty)) check.report_once({each.id, number}, "");
    }
  }

  const Topology& topology = structure.topology;
  const PortRef origin = topology.origin;
  if (origin && !topology.nodes[origin.node].is_switch() && !topology.port(origin).peer &&
      topology.port(origin).state == PortState::kDown) {
    check.report(origin, ", and it is where the scan began");
  }
}

}  // namespace weft::mgmt
