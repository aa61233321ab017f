#include "mgmt/analysis/ends.hpp"

#include <algorithm>

#include "mgmt/format.hpp"

namespace weft::mgmt {

// A port of 8 or 12 lanes usually carries a cable of four, so more count only if they are in use
// or enabled.
Rate possible_rate(const Topology& topology, const Cable& cable) {
  const Port& a = topology.port(cable.a);
  const Port& b = topology.port(cable.b);
  const RateSet common = a.supported & b.supported;
  if (!common.has(cable.rate)) return {};
  return common.best(
      std::max({kFullWidth, cable.rate.lanes, (a.enabled & b.enabled).best().lanes}));
}

std::string why_below_possible(const Topology& topology, const Cable& cable) {
  const Rate possible = possible_rate(topology, cable);
  std::string start = "though both ends support " + possible.str();
  std::string limits;
  for (const PortRef end : {cable.a, cable.b}) {
    const RateSet enabled = topology.port(end).enabled;
    if (!enabled.best().known()) return start;
    if (enabled.has(possible)) continue;
    const Rate most = (enabled & topology.port(end).supported).best(possible.lanes);
    append_item(limits, fmt::format("{} has only {} enabled", topology.label(end), most.str()),
                ", and ");
  }
  if (limits.empty()) return start + " and have it enabled: check the cable and its connectors";
  return start + ": " + limits;
}

std::string why_no_faster(const Topology& topology, const Cable& cable) {
  const auto most = [&](PortRef end) {
    return topology.port(end).supported.best(kFullWidth).megabits();
  };
  if (most(cable.a) == most(cable.b)) return "its ends have no higher rate in common";
  return topology.label(most(cable.a) < most(cable.b) ? cable.a : cable.b) + " supports no more";
}

}  // namespace weft::mgmt
