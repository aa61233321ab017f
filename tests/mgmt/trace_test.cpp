#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct Routing : SmallSubnet {
  // Such as "host1:1 leaf0:3 ", and then any failure.
  std::string trace(std::string_view from, std::string_view to) {
    const Topology found = discover(transport, {});
    const Trace result = trace_route(port, found, found.find(from), found.find(to));
    std::string text;
    for (const PortRef hop : result.hops) {
      text += found.nodes[hop.node].description.str() + ':' + std::to_string(hop.number) + ' ';
    }
    return text + result.failure;
  }

  void send_host5(std::string_view from, uint8_t out) {
    subnet.forwarding[{subnet.id(from), 6}] = out;
  }

  MadPort port{transport, {}, {MadClass::kSubnetByRoute, MadClass::kSubnetByLid}};
};

}  // namespace

TEST_CASE_METHOD(Routing, "A trace follows the forwarding tables") {
  CHECK(trace("host2", "host5") == "host2:1 leaf1:3 spine0:3 leaf2:2 ");
  send_host5("leaf1", 4);
  CHECK(trace("host2", "host5") == "host2:1 leaf1:4 spine1:3 leaf2:2 ");
  CHECK(trace("spine1", "leaf0") == "spine1:1 ");
  CHECK(trace("host2", "host2").empty());
}

TEST_CASE_METHOD(Routing, "A trace says where and why a route breaks") {
  const auto [out, why] =
      GENERATE(std::pair(255, "has no route to LID 6"), std::pair(0, "has no route"),
               std::pair(9, "has no route"), std::pair(2, "have a loop"));
  send_host5("spine0", static_cast<uint8_t>(out));
  check_mentions(trace("host2", "host5"), "host2:1 leaf1:3 ");
  check_mentions(trace("host2", "host5"), why);
}

TEST_CASE_METHOD(Routing, "A trace stops at the wrong host, a dead link or a silent switch") {
  send_host5("leaf2", 1);
  check_mentions(trace("host2", "host5"), "\"host4\" (0x0000000000001040) port 1 gets the packets");
  send_host5("leaf1", 3);
  subnet.unlink(subnet.at("leaf1", 3));
  check_mentions(trace("host2", "host5"), "port 3 is on the route, but is down");
  fail_where([](const Sent& sent) { return sent.attribute() == IB_ATTR_LINEARFORWTBL; });
  check_mentions(trace("host2", "host5"), "does not give its forwarding table: no reply");
}

TEST_CASE_METHOD(Routing, "A LID becomes a directed route") {
  CHECK(route_to_lid(port, 1).str() == "0");
  CHECK(route_to_lid(port, 6).str() == "0,1,3,3,2");
  check_mentions(failure_of<Error>([&] { route_to_lid(port, 99); }).what(), "no route to LID 99");
  send_host5("spine0", 1);
  check_mentions(failure_of<Error>([&] { route_to_lid(port, 6); }).what(), "at most 63 hops");
}

TEST_CASE_METHOD(Routing, "A switch's port has the speeds that port 0 allows") {
  const uint16_t leaf0 = subnet.truth.port(subnet.at("leaf0", 0)).lid;
  CHECK(query_port_info(port, leaf0, 3).rate == kHdr);
  CHECK(query_forwarding_table(port, leaf0) == Packet{255, 1, 2, 3, 3, 3, 3, 3, 4, 0, 3, 3});
}

TEST_CASE_METHOD(Routing, "A port is found by one name or number, never by a guess") {
  Topology& topology = subnet.truth;
  topology.nodes[1].description = Text("twin mlx5_0");
  topology.nodes[2].description = Text("twin mlx5_1");
  topology.nodes[3].description = Text("2");
  CHECK(topology.find("twin mlx5_1") == PortRef{2, 1});
  CHECK(topology.find("2") == PortRef{1, 1});
  CHECK(topology.find("0x1040") == PortRef{4, 1});
  const NodeId dual = subnet.add(NodeType::kAdapter, "dual", 2);
  topology.nodes[dual].guid = topology.port({dual, 2}).guid = 0x77;
  CHECK(topology.find("0x77") == PortRef{dual, 2});
  check_mentions(failure_of<Error>([&] { topology.find("twin"); }).what(), "fits 2 ports");
  check_mentions(failure_of<Error>([&] { topology.find("host"); }).what(), "no port has");
}

}  // namespace weft::mgmt::test
