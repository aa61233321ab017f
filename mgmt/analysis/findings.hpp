#pragma once

#include <weft/mgmt/checks.hpp>

namespace weft::mgmt {

using Findings = std::vector<Finding>;

void find_slow_links(const Topology& topology, Findings& findings);
void find_down_links(const Topology& topology, bool all_ports, Findings& findings);

// "symbol_errors 500, link_downed 2": the counts that are above `tolerated`.
std::string describe_errors(const ErrorCounts& counts, uint16_t tolerated);
void sort_by_kind(Findings& findings);

}  // namespace weft::mgmt
