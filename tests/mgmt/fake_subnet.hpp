// A subnet that answers directed routes and counter requests, for a ScriptedTransport. The local
// port is port 1 of node 0.
#pragma once

#include <weft/mgmt/topology.hpp>

#include "tests/mgmt/scripted_transport.hpp"

namespace weft::mgmt::test {

inline constexpr Rate kHdr{4, Speed::kHdr};

class FakeSubnet {
 public:
  FakeSubnet();
  // Named host0.., leaf0.. and spine0... A leaf has its hosts on its first ports.
  FakeSubnet(int leaves, int hosts_per_leaf, int spines);

  NodeId add(NodeType type, const std::string& description, uint8_t ports);
  void link(PortRef a, PortRef b, Rate rate = kHdr);
  void unlink(PortRef a);
  NodeId id(std::string_view description) const;
  PortRef at(std::string_view description, uint8_t number) const;

  // The port at which a request arrives, if it does.
  PortRef target(const Sent& sent) const;
  Deliveries answer(const Sent& sent) const;

  Topology truth;
  // Forwarding entries that override the shortest routes, by switch and LID.
  std::map<std::pair<NodeId, uint16_t>, uint8_t> forwarding;

 private:
  void fill_node_info(Packet& reply, PortRef at) const;
  void fill_port_info(Packet& reply, PortRef ref) const;
  uint8_t forward(NodeId from, uint16_t lid) const;

  uint16_t last_lid_ = 0;
};

// Each node and cable as a line, in an order that does not depend on how they were found.
std::string outline(const Topology& topology);

}  // namespace weft::mgmt::test
