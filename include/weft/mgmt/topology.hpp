// A subnet's nodes and cables, as a scan found them or a file describes them.
#pragma once

#include <compare>
#include <map>
#include <vector>
#include <weft/mgmt/attributes.hpp>
#include <weft/mgmt/text.hpp>

namespace weft::mgmt {

// A subnet has at most 49,151 LIDs.
inline constexpr size_t kMaxNodes = 250'000;
inline constexpr size_t kMaxPorts = 2'000'000;

// An index into Topology::nodes. GUIDs cannot serve, since a faulty fabric repeats them.
using NodeId = uint32_t;
inline constexpr NodeId kNoNode = UINT32_MAX;

struct PortRef {
  NodeId node = kNoNode;
  uint8_t number = 0;

  explicit operator bool() const noexcept { return node != kNoNode; }
  auto operator<=>(const PortRef&) const = default;  // NOLINT(modernize-use-nullptr): misread
};

// Zero stands for what is unknown. A switch has its GUID and LID on port 0 only.
struct Port {
  uint64_t guid = 0;
  PortRef peer;
  uint16_t lid = 0;
  uint8_t lmc = 0;
  Rate rate;
  PortState state = PortState::kUnknown;
  PhysicalState physical = PhysicalState::kUnknown;
  bool runs_manager = false;
  RateSet supported = {};  // these two are known only of a port with a link
  RateSet enabled = {};

  bool operator==(const Port&) const = default;
};

struct Node {
  NodeType type = NodeType::kAdapter;
  uint64_t guid = 0;
  uint64_t system_guid = 0;
  uint32_t vendor = 0;
  uint16_t device = 0;
  bool enhanced_port0 = false;
  Text description;
  std::vector<Port> ports;  // by number, from 0

  bool is_switch() const noexcept { return type == NodeType::kSwitch; }
  uint8_t port_count() const noexcept { return static_cast<uint8_t>(ports.size() - 1); }
  // The first word of an adapter's description, by convention. Empty if that is no host's name.
  std::string_view host_name() const;

  bool operator==(const Node&) const = default;
};

// Something that a scan could not learn.
struct Gap {
  PortRef where;  // port 0 for the node as a whole; none for the scan as a whole
  Text what;

  bool operator==(const Gap&) const = default;
};

struct Cable {
  PortRef a;  // on a switch, if either end is
  PortRef b;
  Rate rate;
};

class Topology {
 public:
  std::vector<Node> nodes;
  PortRef origin;                       // where the scan began, if known
  std::optional<uint16_t> manager_lid;  // as the origin has it; text files do not say
  std::vector<Gap> gaps;                // empty after a complete scan
  bool counters_read = false;
  std::map<PortRef, ErrorCounts> errors;  // of the ports that have any

  // Gives the node its ports. Throws past kMaxNodes or kMaxPorts.
  NodeId add_node(Node node, uint8_t port_count);
  void connect(PortRef a, PortRef b);

  bool has(PortRef ref) const noexcept;
  Port& port(PortRef ref) { return nodes[ref.node].ports[ref.number]; }
  const Port& port(PortRef ref) const { return nodes[ref.node].ports[ref.number]; }
  // The port that holds this one's GUID and LID: itself, or a switch's port 0.
  const Port& addressed(PortRef ref) const;
  // The rate of the port's cable: the lower, if its ends disagree.
  Rate rate(PortRef ref) const;
  std::vector<Cable> cables() const;

  // Finds a port by LID, by GUID ("0x..."), by description or by host name. Throws unless
  // there is exactly one.
  PortRef find(std::string_view name) const;
  std::vector<PortRef> find_all(std::string_view name) const;

  // For messages: `"leaf01" (0x0002c90400000001) port 3`.
  std::string label(NodeId node) const;
  std::string label(PortRef ref) const;
  std::string label(const Cable& cable) const;
  std::string label(const Gap& gap) const;

  bool operator==(const Topology&) const = default;

 private:
  size_t total_ports_ = 0;
};

}  // namespace weft::mgmt
