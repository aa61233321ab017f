#include <algorithm>
#include <set>

#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct Scan : SmallSubnet {
  Topology run(const OnProgress& on_progress = {}) {
    return discover(transport, options, on_progress);
  }

  void check_complete(const Topology& found) const {
    CHECK(outline(found) == outline(subnet.truth));
    CHECK(gaps_of(found).empty());
  }

  static std::string gaps_of(const Topology& topology) {
    std::string text;
    for (const Gap& gap : topology.gaps) text += topology.label(gap) + '\n';
    return text;
  }

  size_t requests_for(uint32_t attribute) const {
    return std::count_if(transport.sent.begin(), transport.sent.end(),
                         [&](const Sent& sent) { return sent.attribute() == attribute; });
  }

  DiscoveryOptions options;
};

}  // namespace

TEST_CASE_METHOD(Scan, "Each node is read once and each cable followed once, in any order") {
  // Switches that are all joined twice have cables between nodes equally far from the start.
  subnet = FakeSubnet();
  subnet.add(NodeType::kAdapter, "host0", 1);
  for (NodeId a = 1; a <= 5; ++a) {
    subnet.add(NodeType::kSwitch, "switch" + std::to_string(a), 12);
    for (NodeId b = 1; b < a; ++b) {
      subnet.link({a, uint8_t(b)}, {b, uint8_t(a)});
      subnet.link({a, uint8_t(b + 5)}, {b, uint8_t(a + 5)});
    }
  }
  subnet.link({0, 1}, {1, 12});
  options.window = GENERATE(1, 3, 8, 256);
  transport.respond = [&](const Sent& sent) {
    Deliveries replies = subnet.answer(sent);
    replies.at(0).delay = Milliseconds(1 + transport.sent.size() * 7919 % 23);
    return replies;
  };
  check_complete(run());
  CHECK(requests_for(IB_ATTR_NODE_INFO) == 1 + 21);
  CHECK(requests_for(IB_ATTR_NODE_DESC) == 6);
  CHECK(requests_for(IB_ATTR_PORT_INFO) == 1 + 5 * 13);
  CHECK(transport.most_queued <= options.window);
  CHECK(transport.most_queued >= std::min(options.window, 8U));
}

TEST_CASE_METHOD(Scan, "Every width and speed is read, and ports of one adapter are one node") {
  const NodeId hub = subnet.add(NodeType::kSwitch, "hub", 16);
  subnet.unlink(subnet.at("host1", 1));
  subnet.link({hub, 16}, subnet.at("leaf0", 2));
  const NodeId router = subnet.add(NodeType::kRouter, "router", 9);
  subnet.link({hub, 15}, subnet.at("host1", 1));
  subnet.link({hub, 13}, {hub, 14});
  uint8_t number = 0;
  for (const char* rate :
       {"1xSDR", "4xDDR", "8xQDR", "4xFDR10", "12xFDR", "4xEDR", "2xHDR", "4xNDR", "4xXDR"}) {
    ++number;
    subnet.link({hub, number}, {router, number}, *Rate::parse(rate));
  }
  check_complete(run());
  CHECK(requests_for(IB_ATTR_MLNX_EXT_PORT_INFO) == 4);
}

TEST_CASE_METHOD(Scan, "Lost, repeated and late replies do no harm") {
  std::set<Packet> seen;
  transport.respond = [&](const Sent& sent) {
    Packet question = sent.mad;
    set(question, IB_MAD_TRID_F, 0);
    const Packet reply = subnet.answer(sent).at(0).mad;
    if (seen.insert(question).second) return Deliveries{{reply, 1500ms}};
    return Deliveries{{reply}, {reply, 2ms}};
  };
  check_complete(run());
  CHECK(transport.sent.size() == 2 * seen.size());
}

TEST_CASE_METHOD(Scan, "A call made during a scan gets its own reply, and the scan all of its") {
  transport.pair = {{"smi0", 2}, {"hca0", 1}};
  MadPort port(transport, {}, {MadClass::kSubnetByRoute});
  size_t calls = 0;
  size_t scan_requests = 0;
  check_complete(run([&](const Progress& progress) {
    CHECK(transport.open_channels == 2);
    CHECK(transport.agents.count("hca0") == 0);
    CHECK(query_description(port, Route::parse("0,1")).str() == "leaf0");
    ++calls;
    scan_requests = progress.requests;
  }));
  CHECK(scan_requests == 1 + calls);  // the start, and none repeated
  CHECK(transport.open_channels == 1);
}

TEST_CASE_METHOD(Scan, "A silent node is named by its cable, and the rest is kept") {
  options.patience = {50ms, 1};
  fail_where([&](const Sent& sent) { return reaches(sent, "host3"); });
  const Topology found = run();
  CHECK(found.nodes.size() == 10);
  CHECK(gaps_of(found) ==
        "\"leaf1\" (0x0000000000001090) port 2: cannot reach the node beyond (route 0,1,3,2,2): "
        "no reply to 2 attempts of 50 ms\n");
}

TEST_CASE_METHOD(Scan, "A port that cannot be read hides nothing behind it") {
  fail_where([&](const Sent& sent) {
    return reaches(sent, "leaf1") && sent.attribute() == IB_ATTR_PORT_INFO;
  });
  const Topology found = run();
  CHECK(found.nodes.size() == 11);
  CHECK(found.cables().size() == 12);
  CHECK(found.gaps.size() == 5);
}

TEST_CASE_METHOD(Scan, "A cable that answers from one end only leaves no gap") {
  fail_where([&](const Sent& sent) { return subnet.target(sent) == subnet.at("leaf2", 4); });
  check_complete(run());
}

TEST_CASE_METHOD(Scan, "An impossible node is a gap") {
  const auto [field, value] =
      GENERATE(std::pair(IB_NODE_TYPE_F, 9), std::pair(IB_NODE_NPORTS_F, 0),
               std::pair(IB_NODE_LOCAL_PORT_F, 2), std::pair(IB_NODE_LOCAL_PORT_F, 0));
  transport.respond = [&, name = field, wrong = value](const Sent& sent) {
    Deliveries replies = subnet.answer(sent);
    if (reaches(sent, "host3")) set(replies[0].mad, name, wrong, IB_SMP_DATA_OFFS);
    return replies;
  };
  check_mentions(gaps_of(run()), "the reply is impossible");
}

TEST_CASE_METHOD(Scan, "A scan fails without its start, and keeps what it has if its port fails") {
  fail_where([](const Sent&) { return true; });
  CHECK(failure_of([&] { run(); }).kind() == MadError::Kind::kTimeout);
  fail_where([&](const Sent& sent) {
    if (reaches(sent, "leaf1")) throw MadError(MadError::Kind::kTransport, "unplugged");
    return false;
  });
  const Topology found = run();
  CHECK(found.nodes.size() == 5);
  CHECK(gaps_of(found) == "the scan stopped early: unplugged\n");
  CHECK(transport.open_channels == 0);
}

TEST_CASE_METHOD(Scan, "A scan starts anywhere, and stops at the hop limit") {
  const auto [start, name, within_one_hop] =
      GENERATE(std::tuple("0", "host0", 2U), std::tuple("0,1,3", "spine0", 4U),
               std::tuple("0,1,3,2,2", "host3", 2U));
  options.start = Route::parse(start);
  const Topology whole = run();
  check_complete(whole);
  CHECK(whole.nodes[whole.origin.node].description.str() == name);
  options.max_hops = 1;
  const Topology near = run();
  CHECK(near.nodes.size() == within_one_hop);
  check_mentions(gaps_of(near), "past the hop limit");
}

TEST_CASE_METHOD(Scan, "A scan works from a switch, and between two adapters") {
  subnet.truth.origin = subnet.at("spine1", 0);
  check_complete(run());
  subnet = FakeSubnet();
  subnet.add(NodeType::kAdapter, "a", 1);
  subnet.link({0, 1}, {subnet.add(NodeType::kAdapter, "b", 1), 1});
  options.start = Route::parse(GENERATE("0", "0,1"));
  check_complete(run());
}

TEST_CASE_METHOD(Scan, "A chain longer than any directed route ends in a gap") {
  subnet = FakeSubnet();
  PortRef end{subnet.add(NodeType::kAdapter, "host0", 1), 1};
  for (int i = 0; i < 70; ++i) {
    const NodeId next = subnet.add(NodeType::kSwitch, "link", 2);
    subnet.link(std::exchange(end, {next, 2}), {next, 1});
  }
  options.max_hops = 100;
  const Topology found = run();
  CHECK(found.nodes.size() == 64);
  check_mentions(gaps_of(found), "too far for a directed route");
}

TEST_CASE_METHOD(Scan, "Nodes that share a GUID stay apart") {
  std::vector<Node>& nodes = subnet.truth.nodes;
  nodes[subnet.id("host5")].guid = nodes[subnet.id("host2")].guid;
  check_complete(run());
  nodes[subnet.id("leaf2")].guid = nodes[subnet.id("leaf1")].guid;
  const Topology found = run();
  CHECK(gaps_of(found) ==
        "\"leaf2\" (0x0000000000001090): not explored, because another node has its GUID\n");
  CHECK(found.cables().size() == 10);
}

TEST_CASE_METHOD(Scan, "A description is made inert, and need not end within its field") {
  transport.respond = [&](const Sent& sent) {
    Deliveries replies = subnet.answer(sent);
    if (sent.attribute() != IB_ATTR_NODE_DESC) return replies;
    std::fill(replies[0].mad.begin() + 64, replies[0].mad.end(), 'x');
    std::copy_n("\x1b[2J\n\xff", 6, replies[0].mad.begin() + 64);
    return replies;
  };
  CHECK(run().nodes[0].description.str() == " [2J \xef\xbf\xbd" + std::string(58, 'x'));
}

TEST_CASE_METHOD(Scan, "Protected ports answer to the M_Key, which goes to no other agent") {
  constexpr uint64_t kKey = 0xfedcba9876543210;
  const auto key_in = [](Packet mad) { return mad_get_field64(mad.data(), 0, IB_MAD_MKEY_F); };
  fail_where([&](const Sent& sent) { return reaches(sent, "leaf1") && key_in(sent.mad) != kKey; });
  CHECK(!run().gaps.empty());
  transport.management_key = parse_management_key("\xef\xbb\xbf# ours\r\n 0xFEDCBA9876543210 \r\n");
  const Topology found = run();
  check_complete(found);
  MadPort port(transport, {}, {MadClass::kSubnetByLid, MadClass::kPerformance});
  CHECK(query_description(port, found.port(found.find("leaf1")).lid).str() == "leaf1");
  query_port_counters(port, 1, 1);
  CHECK(key_in(transport.sent.back().mad) == 0);
}

TEST_CASE_METHOD(Scan, "Counters are read from every port, and a silent switch is asked once") {
  subnet.truth.errors[subnet.at("leaf1", 3)] = {500};
  subnet.truth.errors[subnet.at("host4", 1)] = {0, 0, 2};
  Topology found = run();
  transport.sent.clear();
  fail_where([&](const Sent& sent) { return reaches(sent, "leaf2"); });
  MadPort port(transport, {}, {MadClass::kPerformance}, {10ms, 0});
  read_error_counters(port, found);
  CHECK(found.errors == decltype(found.errors){{{found.find("leaf1").node, 3}, {500}},
                                               {found.find("host4"), {0, 0, 2}}});
  CHECK(transport.sent.size() == 6 + 2 * 3 + 2 * 4 + 1);
  check_mentions(gaps_of(found), "\"leaf2\" (0x00000000000010a0): cannot read the counters");
}

}  // namespace weft::mgmt::test
