// What the two ends of a cable say that they can do.
#pragma once

#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

inline constexpr uint8_t kFullWidth = 4;

// The best rate that both ends support. Unknown unless both say, and list the cable's own rate.
Rate possible_rate(const Topology& topology, const Cable& cable);

// For a cable below possible_rate(): the end whose settings hold it back, or else the cable.
std::string why_below_possible(const Topology& topology, const Cable& cable);
// For a cable at possible_rate(): the end that supports no more.
std::string why_no_faster(const Topology& topology, const Cable& cable);

}  // namespace weft::mgmt
