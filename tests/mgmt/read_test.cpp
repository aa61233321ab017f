#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

Topology parsed(const std::string& content) { return parse_topology(content).topology; }

void check_refused(const std::string& content, const std::string& message) {
  check_mentions(failure_of<ParseError>([&] { parse_topology(content); }).what(), message);
}

}  // namespace

TEST_CASE("ibnetdiscover's default output is read whole") {
  const Topology topology = parsed(sample("records.txt"));
  REQUIRE(topology.nodes.size() == 5);
  CHECK(topology.cables().size() == 5);
  const Node& leaf = topology.nodes[0];
  CHECK(leaf.description.str() == "MF0;leaf #1:MQM9700/U1");
  CHECK(std::tuple(leaf.vendor, leaf.device, leaf.system_guid, leaf.enhanced_port0,
                   leaf.port_count()) == std::tuple(0x2c9U, 0xd2f4, 0x2c90400000000U, true, 8));
  CHECK(topology.nodes[1].system_guid == 0);
  CHECK(topology.nodes[3].description.str() == "it's \"node02\" lid 7 4xSDR");
  CHECK(topology.nodes[4].type == NodeType::kRouter);
  CHECK(topology.rate({0, 2}).str() == "4xNDR");
  CHECK(topology.rate({0, 8}).megabits() == 800'000);
  CHECK(topology.port({2, 2}) == Port{0x2c90300000012, {0, 3}, 4, 1, {2, Speed::kHdr}});
  CHECK(topology.origin == PortRef{2, 1});
}

TEST_CASE("The port list describes the same subnet") {
  const Topology list = parsed(sample("port-list.txt"));
  CHECK(list.nodes.size() == 5);
  CHECK(list.find("a' - 'b") == list.find("11"));
  CHECK(diff(parsed(sample("records.txt")), list).empty());
}

TEST_CASE("A file as people save it reads as the clean one") {
  const std::string clean = sample(GENERATE("records.txt", "port-list.txt"));
  const Topology expected = parsed(clean);
  const std::string noise =
      "\nDR path slid 0; dlid 0; 0,1 -> new Switch {0002c90400000000} portnum 0 lid 0-0 \"\"\n"
      "Warning: Permanently added 'a' (ED25519) to the list of known hosts.\n"
      "src/query_smp.c:205; mad (DR path slid 0; dlid 0; 0,1 Attr 0xff90:1) bad status 0xc\n";
  CHECK(parsed(replaced(clean, "\n", "\r\n")) == expected);
  CHECK(parsed(replaced(clean, "\n", "\r")) == expected);
  CHECK(parsed(replaced(clean, "\n", " \t\n\n    ")) == expected);
  CHECK(parsed("\xef\xbb\xbf" + clean.substr(0, clean.size() - 1)) == expected);
  CHECK(parsed(replaced(clean, "\n", noise)) == expected);
  const Parsed session =
      parse_topology("[root@a ~]# ibnetdiscover" + noise + clean + "[root@a ~]#");
  CHECK(session.topology == expected);
  REQUIRE(session.notes.size() == 2);
  check_mentions(session.notes[0], "skipped 2 warnings, from line 3");
}

TEST_CASE("A warning of a lost reply is a gap, at the port that it names") {
  const std::string clean = sample("records.txt");
  const auto place = [&](const std::string& warning) {
    const Topology topology = parsed(warning + "\n" + clean);
    CHECK(parsed(clean + warning) == topology);
    CHECK(parsed(written(write_snapshot, topology)) == topology);
    REQUIRE(topology.gaps.size() == 1);
    check_mentions(topology.gaps[0].what.str(), warning);
    return topology.gaps[0].where;
  };
  const std::string start = "src/query_smp.c:199; umad (DR path slid 0; dlid 0; ";
  const std::string end = ") bad status 110; Connection timed out";
  CHECK(place(start + "0,1,8,2 Attr 0x11:0" + end) == PortRef{1, 2});
  CHECK(place("Mar  2 09:14 a: " + start + "0,1,5 Attr 0x11:0" + end) == PortRef{0, 5});
  CHECK(place(start + "0,1 Attr 0x15:6" + end) == PortRef{0, 6});
  CHECK(place(start + "0,1,8 Attr 0x10:0" + end) == PortRef{1, 0});
  CHECK(place(start + "0,1 Attr 0xff90:1" + end) == PortRef{0, 0});
  CHECK(place(start + "0,1,300 Attr 0x11:0" + end) == PortRef());
  CHECK(place("ibwarn: [71] mad_rpc: _do_madrpc failed") == PortRef());
  CHECK(place("ibnetdiscover: iberror: failed: discover failed") == PortRef());
}

TEST_CASE("A switch whose line ends after its description has its LID from its neighbours") {
  const std::string clean = sample("records.txt");
  CHECK(parsed(replaced(clean, " base port 0 lid 11 lmc 0", "")) == parsed(clean));
  CHECK(parsed(replaced(clean, " base port 0 lid", " lid")) == parsed(clean));
}

TEST_CASE("A topology that was written for ibsim is read as ibsim reads it") {
  const std::string text = sample("by-hand.net");
  const Topology topology = parsed(text);
  CHECK(topology.nodes.size() == 5);
  CHECK(topology.cables().size() == 5);
  CHECK(topology.find("NodeB") == topology.find("0x100005"));
  CHECK(topology.port(topology.find("NodeB")).peer == PortRef{0, 2});
  CHECK(topology.find("rack 2") == topology.find("0x200001"));
  CHECK(topology.rate({0, 8}).str() == "4xEDR");
  CHECK(check(topology).empty());
  CHECK(check(parsed(written(write_snapshot, topology))).empty());
  CHECK(diff(parsed(written(write_ibnetdiscover, topology)), topology).empty());
  CHECK(diff(parsed(replaced(text, "8 \"Edge\"", "8 \"Edge\" # rack 1")), topology).empty());
  CHECK(diff(parsed(replaced(text, "\"NodeB\"[2]", "\"NodeB\" [2]")), topology).empty());
  check_mentions(check(parsed(replaced(text, "w=2", "w=1"))).at(0).message, "runs at 1xEDR");

  check_refused(replaced(text, "2 \"NodeA\"", "2 \"NodeX\""),
                "line 3: the file has no node \"NodeA");
  check_refused(replaced(text, "2 \"NodeB\"", "2 \"NodeA\""),
                "line 16: \"NodeA\" is also the name");
  check_refused(replaced(text, "\"NodeB\"[2]", "\"NodeB\""), "line 4: the cable leads to \"NodeB");
  check_refused(text + "include \"more.net\"", "is an instruction to ibsim");
  check_refused(text + "do Unlink \"Edge\"", "is an instruction to ibsim");
}

TEST_CASE("Chassis grouping and full port details are passed over") {
  const std::string clean = sample("records.txt");
  std::string grouped = replaced(clean, "[8]", "[8][ext 3]");
  grouped = replaced(grouped, "\nvendid=0x8f1",
                     "\nChassis 1 (guid 0x1)\nNon-Chassis Nodes\nvendid=0x8f1");
  CHECK(parsed(replaced(grouped, "4xXDR", "4xXDR s=4 w=2 v=4")) == parsed(clean));
}

TEST_CASE("A malformed text gets its line and the cause") {
  const std::string text = sample("records.txt");
  const std::string list = sample("port-list.txt");
  check_refused("", "line 1: the file describes no node");
  check_refused("\nhello\n", "line 2: expected a snapshot or ibnetdiscover's output");
  check_refused(std::string("\xff\xfe#\0", 4), "line 1: a zero byte");
  check_refused(replaced(text, "4xXDR", "4xZDR"), "line 14: \"4xZDR\" is not a rate");
  check_refused(replaced(text, "[8]\t\"S", "[9]\t\"S"), "line 14: port 9 of a node with 8 ports");
  check_refused(replaced(text, "[8]\t\"S", "[3]\t\"S"), "line 14: a second cable on port 3");
  check_refused(replaced(text, "lid 11 lmc", "lid 70000 lmc"),
                "line 19: \"70000\" is out of range");
  check_refused(replaced(text, "devid=0x5a5a", "oops"),
                "line 17: expected a line of ibnetdiscover's");
  check_refused(replaced(text, "caguid=0x2c90300000020", "caguid=0x5"), "line 34: the node is");
  check_refused(replaced(text, "gateway", std::string(300, 'g')), "line 40: the name");
  check_refused(text.substr(0, text.find("vendid=0x8f1")), "line 11: the cable leads to");
  check_refused(text.substr(0, text.find("Rt\t")), "line 37: no node follows");
  check_refused(text.substr(text.find("[1]")), "line 1: a cable without a Switch");
  check_refused(text + text, "line 52: repeats line 11");
  check_refused(text + list, "line 42: the file mixes");
  check_refused(list + list, "line 16: 0x0002c90400000001 port 4 is listed again");
  check_refused(list.substr(0, 80), "line 1: the name");
  check_refused(replaced(list, "( 'gateway'", "( 'other'"), "line 1: the names differ");
}

TEST_CASE("A file past the limits is refused at the line that passes them") {
  std::string text;
  for (size_t i = 0; i < kMaxPorts / 250 + 5; ++i) text += "Switch 250 \"S-1\"\n";
  check_refused(text, "line 8001: more than 2000000 ports");
}

TEST_CASE("ibnetdiscover's format keeps a topology, and its gaps") {
  FakeSubnet subnet(3, 2, 2);
  subnet.truth.nodes[subnet.id("host5")].guid = subnet.truth.nodes[subnet.id("host2")].guid;
  subnet.truth.gaps.push_back({subnet.at("leaf0", 1), Text("no reply")});
  const Topology again = parsed(written(write_ibnetdiscover, subnet.truth));
  CHECK(outline(again) == outline(subnet.truth));
  REQUIRE(again.gaps.size() == 1);
  check_mentions(again.gaps[0].what.str(), "port 1: no reply");
}

TEST_CASE("A name map renames nodes") {
  Topology topology = parsed(sample("records.txt"));
  rename_nodes(topology, parse_name_map(replaced(sample("names.map"), "\n", "\r\n")));
  CHECK(topology.nodes[1].description.str() == "core # 1");
  CHECK(topology.nodes[3].description.str() == "node02 mlx5_0");
  CHECK(topology.nodes[2].description.str() == "node01 mlx5_0");
  for (const char* bad : {"\nleaf 0x1", "\n0x1", "\n0x1 \"open", "\n0x1x \"a\""}) {
    CHECK(failure_of<ParseError>([&] { parse_name_map(bad); }).line() == 2);
  }
}

TEST_CASE("Text is one inert line of UTF-8") {
  CHECK(Text("n\xc5\x93ud \xe8\x8a\x82\xf0\x9f\x98\x80").str() ==
        "n\xc5\x93ud \xe8\x8a\x82\xf0\x9f\x98\x80");
  CHECK(Text("a\r\n\x1b\x7f\xc2\x9b\xe2\x80\xae\xef\xbf\xbfz").str() == "a       z");
  for (const char* invalid : {"\x9b", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x80"}) {
    CHECK(replaced(Text(invalid).str(), "\xef\xbf\xbd", "").empty());
  }
  CHECK(Text("a\"\\").quoted() == R"("a\"\\")");
  CHECK(Text("\xc5\x93\xc5\x93\xc5\x93").shortened(2).str() == "\xc5\x93\xe2\x80\xa6");
  CHECK(Text("abcdef").shortened(3).str() ==
        "a\xe2\x80\xa6"
        "f");
  CHECK(Text("abc").shortened(3).str() == "abc");
}

}  // namespace weft::mgmt::test
