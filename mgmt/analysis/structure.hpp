// A fabric as a fat tree: what each switch port is for, and which switches should be cabled alike.
#pragma once

#include <algorithm>
#include <bitset>
#include <map>
#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

using PortSet = std::bitset<256>;

std::vector<uint8_t> numbers_in(const PortSet& ports);

// Whether the switch numbers two ports for each socket, for splitter cables such as HDR100's.
// A socket with an ordinary cable then uses its odd port only.
bool is_split_ready(const Node& node);

// The ports of one switch, by where they lead.
struct Wiring {
  NodeId id = kNoNode;
  unsigned level = 0;
  uint8_t size = 0;
  PortSet hosts;
  PortSet up;
  PortSet down;
  PortSet across;   // to switches that are not of the next level up or down
  PortSet empty;    // known to have no link
  PortSet unsplit;  // the empty second halves of sockets, which cannot have one
  bool fully_scanned = true;
  // The lowest port that it has on a switch above. Racks are filled in this order.
  uint8_t position = UINT8_MAX;

  PortSet vacant() const { return empty & ~unsplit; }
  size_t downlinks() const { return (hosts | down).count(); }
};

using Switches = std::vector<const Wiring*>;

// Switches of two neighbouring levels that the cables between those levels join: the leaves and
// spines of a pod, or the spines and cores of a plane. A switch without uplinks is alone in one.
struct Block {
  Switches lower;
  Switches upper;
};

class Structure {
 public:
  explicit Structure(const Topology& topology);
  Structure(const Structure&) = delete;
  Structure& operator=(const Structure&) = delete;

  const Topology& topology;
  std::vector<Wiring> switches;  // by level, then by description
  std::vector<Block> blocks;

  const Wiring& of(NodeId id) const { return switches[index_[id]]; }
  PortRef peer(const Wiring& wiring, uint8_t number) const {
    return topology.port({wiring.id, number}).peer;
  }

  // For messages: `"leaf01" (0x0002c90400000001) ports 4-6, 9`.
  std::string label(const Wiring& wiring, const PortSet& ports) const;

 private:
  void sort_ports(Wiring& wiring) const;
  void find_blocks();

  std::vector<size_t> index_;  // by node
};

// Of two middle values, the larger. Zero if there are none.
inline size_t median(std::vector<size_t> values) {
  std::sort(values.begin(), values.end());
  return values.empty() ? 0 : values[values.size() / 2];
}

// Whether a switch that lacks this many has lost them, and has not simply been given fewer.
inline bool is_few(size_t lacking, size_t of) { return lacking <= std::max<size_t>(of / 4, 1); }

}  // namespace weft::mgmt
