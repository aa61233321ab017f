#pragma once

#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

// The switches as a tree would have them: leaves at level 0, and each other switch one above
// its lowest neighbour.
struct Levels {
  explicit Levels(const Topology& topology);

  std::vector<NodeId> switches;                 // by level, then by description
  std::vector<unsigned> level;                  // by node
  std::vector<std::vector<NodeId>> neighbours;  // by node: other switches, each once
};

// A switch's name without the wrapping that some firmware adds: "MF0;name:MQM9700/U1".
Text short_name(const Node& node);

}  // namespace weft::mgmt
