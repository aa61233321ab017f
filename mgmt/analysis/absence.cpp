// A host without a link is in no scan. Only an earlier topology tells it from a misspelt name.
#include <algorithm>
#include <weft/mgmt/checks.hpp>

#include "mgmt/format.hpp"

namespace weft::mgmt {

std::string describe_absence(const Topology& before, const Topology& now, std::string_view name) {
  const auto find_now = [&](PortRef ref) {
    return now.find_all(guid_text(before.addressed(ref).guid));
  };
  const auto is_present = [&](PortRef ref) { return !find_now(ref).empty(); };
  const std::vector<PortRef> known = before.find_all(name);
  if (known.empty() || std::any_of(known.begin(), known.end(), is_present)) return {};

  std::string text = before.label(known[0].node) + " is not in the subnet";
  const PortRef was_on = before.port(known[0]).peer;
  if (!was_on) return text;
  text += ". It was on " + before.label(was_on);
  const std::vector<PortRef> neighbour = find_now(was_on);
  if (neighbour.empty()) return text + ", and that node is gone too";
  const PortRef ref{neighbour[0].node, was_on.number};
  if (!now.has(ref)) return text;
  if (const PortRef other = now.port(ref).peer) return text + ", which now has " + now.label(other);
  return fmt::format("{}, which is {} ({})", text, name_of(now.port(ref).state),
                     name_of(now.port(ref).physical));
}

}  // namespace weft::mgmt
