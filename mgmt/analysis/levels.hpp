#pragma once

#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

// The switches as a tree would have them: leaves at level 0, and each other switch one above
// its lowest neighbour. A leaf or a pod that has no hosts is placed by its cabling.
struct Levels {
  explicit Levels(const Topology& topology);

  std::vector<NodeId> switches;                 // by level, then by description
  std::vector<unsigned> level;                  // by node
  std::vector<std::vector<NodeId>> neighbours;  // by node: other switches, each once
  std::vector<size_t> hosts;                    // by node: how many it has
};

// False for a switch, and for the adapter that a switch carries for reductions in the network.
bool is_host(const Node& node);

// A switch's name without the wrapping that some firmware adds: "name" for "MF0;name:MQM9700/U1",
// and "name/L03" for a director's board, "MF0;name:CS8500/L03/U1".
Text short_name(const Node& node);

}  // namespace weft::mgmt
