#include <algorithm>
#include <map>
#include <set>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

// The ports that have a GUID and should have a LID.
std::vector<PortRef> addressed_ports(const Topology& topology) {
  std::vector<PortRef> refs;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    const Node& node = topology.nodes[id];
    for (size_t number = 0; number < node.ports.size(); ++number) {
      if (node.is_switch() ? number == 0 : bool(node.ports[number].peer)) {
        refs.push_back({id, static_cast<uint8_t>(number)});
      }
    }
  }
  return refs;
}

// A file that was written by hand, for ibsim, leaves out the rates and LIDs that a scan finds.
bool states_lids(const Topology& topology) {
  const std::vector<Cable> cables = topology.cables();
  const auto is_bare = [&](const Cable& cable) {
    return cable.rate == Rate() && topology.port(cable.a).state == PortState::kUnknown;
  };
  return topology.manager_lid || std::none_of(cables.begin(), cables.end(), is_bare);
}

// Empty if there is a manager, or if that cannot be told.
std::string missing_manager(const Topology& topology, const std::vector<PortRef>& ports) {
  if (ports.empty()) return {};
  if (!topology.manager_lid) {
    const auto has_lid = [&](PortRef ref) { return topology.port(ref).lid != 0; };
    return std::any_of(ports.begin(), ports.end(), has_lid) ? "" : "no port has a LID";
  }
  const uint16_t lid = *topology.manager_lid;
  if (lid == 0) return fmt::format("none has configured {}", topology.label(topology.origin));
  std::string why = topology.gaps.empty() ? fmt::format("its LID, {}, is gone", lid) : "";
  for (const PortRef ref : ports) {
    if (topology.port(ref).lid != lid) continue;
    if (topology.port(ref).runs_manager) return {};
    why = fmt::format("the one on {} has stopped", topology.label(ref));
  }
  return why;
}

void find_inactive(const Topology& topology, const std::vector<PortRef>& ports,
                   Findings& findings) {
  std::set<PortRef> explained;
  for (const Gap& gap : topology.gaps) explained.insert(gap.where);
  const auto is_waiting = [&](PortRef ref) {
    const PortState state = topology.port(ref).state;
    return state == PortState::kInitializing || state == PortState::kArmed;
  };
  for (const Cable& cable : topology.cables()) {
    if (!is_waiting(cable.a) && !is_waiting(cable.b)) continue;
    const PortState state = topology.port(is_waiting(cable.a) ? cable.a : cable.b).state;
    explained.insert(cable.b);
    findings.push_back({Finding::Kind::kInactive, cable.a,
                        fmt::format("{} is {}: the subnet manager has not activated it",
                                    topology.label(cable), name_of(state))});
  }
  for (const PortRef ref : ports) {
    const Port& port = topology.port(ref);
    const bool unread = port.state == PortState::kUnknown && !topology.gaps.empty();
    if (port.lid != 0 || unread || explained.contains(ref)) continue;
    findings.push_back({Finding::Kind::kInactive, ref, topology.label(ref) + " has no LID"});
  }
}

// With the neighbour, since the label alone may not tell the two apart.
std::string whereabouts(const Topology& topology, PortRef ref) {
  const std::vector<Port>& ports = topology.nodes[ref.node].ports;
  const auto cabled = std::find_if(ports.begin() + ref.number, ports.end(),
                                   [](const Port& port) { return bool(port.peer); });
  if (cabled == ports.end()) return topology.label(ref);
  return fmt::format("{} on {}", topology.label(ref), topology.label(cabled->peer));
}

void find_duplicate_guids(const Topology& topology, const std::vector<PortRef>& ports,
                          Findings& findings) {
  const auto report = [&](PortRef first, PortRef second, std::string_view kind, uint64_t guid) {
    findings.push_back({Finding::Kind::kDuplicateGuid,
                        second,
                        fmt::format("{} and {} share the {} GUID {}", whereabouts(topology, first),
                                    whereabouts(topology, second), kind, guid_text(guid)),
                        {first}});
  };
  std::map<uint64_t, PortRef> owners;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    const auto [owner, is_new] = owners.try_emplace(topology.nodes[id].guid, PortRef{id, 0});
    if (!is_new) report(owner->second, {id, 0}, "node", owner->first);
  }
  owners.clear();
  for (const PortRef ref : ports) {
    const auto [owner, is_new] = owners.try_emplace(topology.port(ref).guid, ref);
    const NodeId other = owner->second.node;
    const bool reported =
        other != ref.node && topology.nodes[other].guid == topology.nodes[ref.node].guid;
    if (!is_new && owner->first != 0 && !reported) report(owner->second, ref, "port", owner->first);
  }
}

void find_duplicate_lids(const Topology& topology, const std::vector<PortRef>& ports,
                         Findings& findings) {
  std::map<unsigned, PortRef> owners;
  for (const PortRef ref : ports) {
    const Port& port = topology.port(ref);
    if (port.lid == 0) continue;
    for (unsigned lid = port.lid; lid < port.lid + (1U << port.lmc); ++lid) {
      const auto [owner, is_new] = owners.try_emplace(lid, ref);
      if (is_new) continue;
      findings.push_back({Finding::Kind::kDuplicateLid,
                          ref,
                          fmt::format("{} and {} share LID {}", topology.label(owner->second),
                                      topology.label(ref), lid),
                          {owner->second}});
      break;
    }
  }
}

// A counter at its maximum stands for any number of errors.
bool is_tolerable(const ErrorCounts& counts, size_t index, uint16_t tolerated) {
  return counts[index] <= tolerated && counts[index] != kErrorMaxima[index];
}

// A count that creeps up keeps its degree until it gains a digit: "symbol_errors 100+".
std::string degree_of_errors(const ErrorCounts& counts, uint16_t tolerated) {
  std::string list;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (is_tolerable(counts, i, tolerated)) continue;
    unsigned floor = 1;
    while (floor * 10 <= counts[i]) floor *= 10;
    if (counts[i] == kErrorMaxima[i]) floor = counts[i];
    append_item(list, fmt::format("{} {}+", kErrorNames[i], floor));
  }
  return list;
}

void find_errors(const Topology& topology, uint16_t tolerated, Findings& findings) {
  for (const auto& [ref, counts] : topology.errors) {
    const std::string list = describe_errors(counts, tolerated);
    if (list.empty()) continue;
    const PortRef peer = topology.port(ref).peer;
    const std::string where = peer ? topology.label(Cable{ref, peer}) : topology.label(ref);
    findings.push_back({Finding::Kind::kErrors, ref, fmt::format("{}: {}", where, list)});
    findings.back().degree = degree_of_errors(counts, tolerated);
  }
}

Verdict judge_links(const Topology& topology, bool all_ports) {
  const Structure structure(topology);
  Verdict verdict;
  find_missing_uplinks(structure, verdict);
  find_missing_switches(structure, verdict);
  find_down_ports(structure, all_ports, verdict);
  find_slow_links(topology, verdict);
  return verdict;
}

}  // namespace

void Verdict::doubt(Doubt kind, const std::string& message) {
  ++doubts_.try_emplace(kind, message, 0).first->second.second;
}

std::vector<std::string> Verdict::doubts() const {
  std::vector<std::string> lines;
  for (const auto& [kind, doubt] : doubts_) {
    const auto& [message, count] = doubt;
    lines.push_back(count == 1 ? message
                               : fmt::format("{} (and {} more like it)", message, count - 1));
  }
  return lines;
}

std::string_view name_of(Finding::Kind kind) {
  static constexpr std::string_view kNames[] = {
      "incomplete", "no-manager", "duplicate-guid", "duplicate-lid", "inactive",
      "down",       "slow",       "errors",         "suspect",       "lost",
      "added",      "moved",      "degraded",       "changed"};
  return kNames[static_cast<size_t>(kind)];
}

std::string describe_errors(const ErrorCounts& counts, uint16_t tolerated) {
  std::string list;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (is_tolerable(counts, i, tolerated)) continue;
    append_item(list, fmt::format("{} {}", kErrorNames[i], counts[i]));
    if (counts[i] == kErrorMaxima[i]) list += " (stuck at its maximum)";
  }
  return list;
}

void sort_by_kind(Findings& findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.kind < b.kind; });
}

std::vector<Finding> check(const Topology& topology, const CheckOptions& options) {
  Findings findings = judge_links(topology, options.all_ports).findings;
  for (const Gap& gap : topology.gaps) {
    findings.push_back({Finding::Kind::kIncomplete, gap.where, topology.label(gap)});
  }
  const std::vector<PortRef> ports = addressed_ports(topology);
  const std::vector<PortRef> with_lids = states_lids(topology) ? ports : std::vector<PortRef>();
  if (const std::string why = missing_manager(topology, with_lids); !why.empty()) {
    findings.push_back({Finding::Kind::kNoManager, {}, "there is no subnet manager: " + why});
  } else {
    find_inactive(topology, with_lids, findings);
  }
  find_duplicate_guids(topology, ports, findings);
  find_duplicate_lids(topology, ports, findings);
  find_errors(topology, options.tolerated_errors, findings);
  sort_by_kind(findings);
  for (Finding& finding : findings) finding.id = id_of(topology, finding);
  return findings;
}

std::vector<std::string> doubts(const Topology& topology) {
  return judge_links(topology, false).doubts();
}

}  // namespace weft::mgmt
