// samples/version-1.json stands for the files that users have kept: it must never change.
#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct Snapshot {
  Topology with(std::string_view from, std::string_view to) const {
    return parse_topology(replaced(text, from, to)).topology;
  }

  void refuses(std::string_view from, std::string_view to, const std::string& message) const {
    check_mentions(failure_of<ParseError>([&] { with(from, to); }).what(), message);
  }

  std::string text = sample("version-1.json");
  Topology topology = parse_topology(text).topology;
};

}  // namespace

TEST_CASE_METHOD(Snapshot, "A snapshot of version 1 opens with all that it says") {
  REQUIRE(topology.nodes.size() == 3);
  CHECK(topology.origin == PortRef{0, 1});
  CHECK(topology.manager_lid == 1);
  CHECK(topology.counters_read);
  CHECK(topology.gaps == std::vector<Gap>{{{1, 3}, Text("cannot reach the node beyond")},
                                          {{}, Text("the scan stopped early")}});
  const Port first{0x2c90300000011,    {1, 1}, 1, 0, {4, Speed::kNdr}, PortState::kActive,
                   PhysicalState::kUp, true};
  CHECK(topology.nodes[0] == Node{NodeType::kAdapter,
                                  0x2c90300000010,
                                  0x2c90300000013,
                                  713,
                                  4129,
                                  false,
                                  Text("node01 mlx5_0"),
                                  {{}, first, {}}});
  CHECK(topology.nodes[1].description.str() == "leaf \"\xc3\xa9\"");
  CHECK(topology.nodes[1].enhanced_port0);
  CHECK(topology.errors.at({1, 1}) == ErrorCounts{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  CHECK(topology.rate({2, 1}) == Rate{1, Speed::kFdr10});
  CHECK(topology.port({1, 3}).physical == PhysicalState::kRecovering);
  CHECK(topology.port({2, 1}).lmc == 2);
}

TEST_CASE_METHOD(Snapshot, "What is written is version 1, to the byte") {
  CHECK(written(write_snapshot, topology) == text);
}

TEST_CASE_METHOD(Snapshot, "Layout, order, other ids and unknown members change nothing") {
  CHECK(with("\n", "\r\n") == topology);
  CHECK(with("\"lid\"", R"("new": {"lid": [1, {"a": [[]]}], "b": -1.5}, "none": null, "lid")") ==
        topology);
  text = replaced(replaced(text, "  \"version\": 1,\n", ""), "\n}", ", \"version\": 1}");
  text = replaced(text, "\"id\": 1,", "\"id\": 77,");
  CHECK(with("\"node\": 1,", "\"node\": 77,") == topology);
}

TEST_CASE_METHOD(Snapshot, "Another version is named, whatever else has changed") {
  text = replaced(replaced(text, "  \"version\": 1,\n", ""), "\n}", ", \"version\": 2}");
  refuses("\"port_count\"", "\"size\"", "has version 2, and this weft reads version 1");
}

TEST_CASE_METHOD(Snapshot, "A malformed snapshot gets its line and the cause") {
  refuses("weft-topology", "other", "line 2: this JSON is no snapshot");
  refuses("\"lid\": 10,", "\"lid\": 10", "line 16: invalid JSON: unexpected string literal");
  refuses("\"lid\": 10,", "\"lid\": -1,", "line 16: \"lid\" must be a whole number");
  refuses("\"lid\": 10,", "\"lid\": 65536,", "line 16: \"lid\" must be at most 65535");
  refuses("\"lid\": 10,", R"("lid": 1, "lid": 2,)", "line 16: \"lid\" is given twice");
  refuses("\"armed\"", "\"ready\"", "line 18: \"state\" must be a word such as");
  refuses("1xFDR10", "3xFDR", "line 18: \"rate\" must be");
  refuses("\"0x0002c90500000001\"", "\"12\"", "line 23: \"guid\" must be a GUID");
  refuses("\"port_count\": 4", "\"port_count\": 3", "line 15: \"port_count\" must be at least 4");
  refuses("{\"port\": 4,", "{\"port\": 3,", "line 20: \"port\" must be listed once");
  refuses("\"id\": 2,", "\"id\": 1,", "line 22: \"id\" must be unique");
  refuses("\"id\": 2,", "", "line 22: expected an object with \"id\"");
  refuses("{\"node\": 2,", "{\"node\": 5,", "line 18: the file has no node 5");
  refuses(R"("node": 1, "port": 2})", R"("node": 1, "port": 4})",
          "line 18: port 1 of node 2 does not");
  refuses("\"gaps\": [", "\"gaps\": [7,", "line 7: expected an object with \"what\"");
  refuses("\"nodes\"", "\"knots\"", "\"nodes\" must be a list");
  refuses("true,\n", std::string(100, '['), "line 6: the JSON is nested too deeply");
  refuses("\n}", "", "invalid JSON: unexpected end of input");
}

}  // namespace weft::mgmt::test
