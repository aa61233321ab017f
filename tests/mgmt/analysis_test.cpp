#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct Analysis {
  std::string problems(const CheckOptions& options = {}) const {
    return listing(check(now, options));
  }
  std::string changes() const { return listing(diff(before, now)); }

  void set_rate(std::string_view node, uint8_t number, std::string_view rate) {
    subnet.link(subnet.at(node, number), now.port(subnet.at(node, number)).peer,
                *Rate::parse(rate));
  }
  Port& port(std::string_view node, uint8_t number) { return now.port(subnet.at(node, number)); }

  FakeSubnet subnet{4, 4, 3};  // a leaf's trunks are on ports 5 to 7
  Topology& now = subnet.truth;
  Topology before = now;
};

}  // namespace

TEST_CASE_METHOD(Analysis, "A sound subnet has no findings, also with hosts slower than trunks") {
  CHECK(problems({.all_ports = true}).empty());
  CHECK(changes().empty());
  for (uint8_t number = 1; number <= 4; ++number) set_rate("leaf0", number, "2xHDR");
  CHECK(problems().empty());
}

TEST_CASE_METHOD(Analysis, "A link is slow beside its neighbours") {
  set_rate("leaf1", 2, "4xEDR");
  set_rate("leaf2", 5, "1xHDR");
  CHECK(problems() ==
        "slow: spine0 port 3 to leaf2 port 5 runs at 1xHDR, its neighbours at 4xHDR\n"
        "slow: leaf1 port 2 to host5 port 1 runs at 4xEDR, its neighbours at 4xHDR\n");
}

TEST_CASE_METHOD(Analysis, "All of a leaf's trunks are slow, unless the leaf is an older one") {
  for (uint8_t number = 5; number <= 7; ++number) set_rate("leaf0", number, "4xEDR");
  CHECK(check(now).size() == 3);
  for (uint8_t number = 1; number <= 4; ++number) set_rate("leaf0", number, "4xEDR");
  CHECK(problems().empty());
}

TEST_CASE_METHOD(Analysis,
                 "An empty port is down only where something says that it should not be") {
  for (uint8_t number = 2; number <= 4; ++number) subnet.unlink(subnet.at("leaf3", number));
  CHECK(problems().empty());
  CHECK(check(now, {.all_ports = true}).size() == 3);
  port("leaf3", 3).physical = PhysicalState::kTraining;
  now.errors[subnet.at("leaf3", 4)] = {0, 0, 1};
  CHECK(problems({.tolerated_errors = 1}) ==
        "down: leaf3 port 3 has no link: it is stuck training\n"
        "down: leaf3 port 4 has no link, and has lost one 1 time\n");
}

TEST_CASE_METHOD(Analysis, "A pulled cable stands out among switches that are cabled alike") {
  subnet.unlink(subnet.at("leaf1", 2));
  check_mentions(problems(), "down: leaf1 port 2 has no link, though 3 of the 4 switches");
  CHECK(changes() == "lost: the cable from leaf1 port 2 to host5 port 1\n");
  subnet.unlink(subnet.at("leaf2", 3));
  CHECK(check(now).size() == 2);
}

TEST_CASE_METHOD(Analysis, "A port that the scan could not read is not called down") {
  subnet.unlink(subnet.at("leaf1", 2));
  port("leaf1", 2) = {};
  now.gaps.push_back({subnet.at("leaf1", 2), Text("no reply")});
  CHECK(problems({.all_ports = true}) == "incomplete: leaf1 port 2: no reply\n");
  check_mentions(changes(), "incomplete: after: leaf1 port 2: no reply\n");
}

TEST_CASE_METHOD(Analysis, "The local port without a link is down") {
  subnet.unlink(now.origin);
  check_mentions(problems(), "down: host0 port 1 has no link, and it is where the scan began");
}

TEST_CASE_METHOD(Analysis, "Duplicate GUIDs and overlapping LIDs are found") {
  now.nodes[subnet.id("host5")].guid = now.nodes[subnet.id("host1")].guid;
  port("host9", 1).guid = port("host8", 1).guid;
  port("host11", 1).lmc = 1;
  CHECK(problems() ==
        "duplicate-guid: host1 on leaf0 port 2 and host5 on leaf1 port 2 share the node GUID "
        "0x0000000000001010\n"
        "duplicate-guid: host8 port 1 on leaf2 port 1 and host9 port 1 on leaf2 port 2 share the "
        "port GUID 0x0000000000001081\n"
        "duplicate-lid: host11 port 1 and host12 port 1 share LID 13\n");
  CHECK(diff(now, now).empty());
}

TEST_CASE_METHOD(Analysis, "A missing subnet manager is one finding, not one for each port") {
  port("leaf1", 1).state = PortState::kInitializing;
  port("host7", 1).lid = 0;
  CHECK(problems() ==
        "inactive: leaf1 port 1 to host4 port 1 is initializing: the subnet manager has not "
        "activated it\ninactive: host7 port 1 has no LID\n");
  port("host0", 1).runs_manager = false;
  CHECK(problems() ==
        "no-manager: there is no subnet manager: the one on host0 port 1 has stopped\n");
  now.manager_lid = 999;
  CHECK(problems() == "no-manager: there is no subnet manager: its LID, 999, is gone\n");
  now.manager_lid.reset();
  for (Node& node : now.nodes) node.ports[0].lid = node.ports[1].lid = 0;
  CHECK(problems() == "no-manager: there is no subnet manager: no port has a LID\n");
}

TEST_CASE_METHOD(Analysis, "Error counters are reported above a tolerance, and when they rise") {
  const PortRef ref = subnet.at("leaf0", 2);
  now.errors[ref] = {500, 3};
  CHECK(problems({.tolerated_errors = 3}) ==
        "errors: leaf0 port 2 to host1 port 1: symbol_errors 500\n");
  CHECK(changes().empty());  // the earlier scan did not read them
  before.counters_read = true;
  before.errors[ref] = {480, 3};
  CHECK(changes() == "degraded: leaf0 port 2 has new errors: symbol_errors 20\n");
}

TEST_CASE_METHOD(Analysis, "A counter at its maximum is stuck, and beyond any tolerance") {
  now.errors[subnet.at("leaf0", 2)] = {255, 255};
  CHECK(problems({.tolerated_errors = 1000}) ==
        "errors: leaf0 port 2 to host1 port 1: link_recoveries 255 (stuck at its maximum)\n");
}

TEST_CASE_METHOD(Analysis, "A difference is lost, added, moved, degraded or changed") {
  subnet.unlink(subnet.at("host1", 1));
  subnet.unlink(subnet.at("host15", 1));
  subnet.link(subnet.at("host1", 1), subnet.at("leaf3", 4));
  subnet.link({subnet.add(NodeType::kAdapter, "fresh", 1), 1}, subnet.at("leaf0", 2));
  set_rate("leaf1", 1, "1xHDR");
  set_rate("leaf1", 2, "4xNDR");
  port("leaf2", 1).state = PortState::kArmed;
  port("host9", 1).lid = 900;
  now.nodes[subnet.id("host3")].description = Text("renamed");
  CHECK(changes() ==
        "lost: the cable from leaf3 port 4 to host15 port 1\n"
        "added: adapter fresh, on leaf0 port 2\n"
        "moved: host1 port 1 was on leaf0 port 2, and is now on leaf3 port 4\n"
        "degraded: leaf1 port 1 to host4 port 1 ran at 4xHDR, and now runs at 1xHDR\n"
        "degraded: leaf2 port 1 to host8 port 1 was active, and is now armed\n"
        "changed: renamed was called host3\n"
        "changed: leaf1 port 2 to host5 port 1 ran at 4xHDR, and now runs at 4xNDR\n");
  check_mentions(listing(diff(now, before)), "lost: adapter fresh, on leaf0 port 2\n");
}

TEST_CASE_METHOD(Analysis, "A host is absent if its GUID is, and its old port says why") {
  const auto absence = [&] { return without_guids(describe_absence(before, now, "host1")); };
  now.nodes[subnet.id("host1")].description = Text("spare");
  CHECK(absence().empty());
  port("spare", 1).guid = now.nodes[subnet.id("spare")].guid = 7;
  CHECK(absence() ==
        "host1 is not in the subnet. It was on leaf0 port 2, which now has spare port 1");
  port("leaf0", 0).guid = now.nodes[subnet.id("leaf0")].guid = 8;
  check_mentions(absence(), "leaf0 port 2, and that node is gone too");
}

TEST_CASE_METHOD(Analysis, "Swapped trunks have moved") {
  subnet.link(subnet.at("leaf0", 5), subnet.at("spine0", 2));
  subnet.link(subnet.at("leaf1", 5), subnet.at("spine0", 1));
  CHECK(changes() ==
        "moved: spine0 port 1 was on leaf0 port 5, and is now on leaf1 port 5\n"
        "moved: spine0 port 2 was on leaf1 port 5, and is now on leaf0 port 5\n");
}

TEST_CASE("Slurm gets a tree, whatever the fabric is") {
  FakeSubnet subnet(2, 2, 1);
  const std::string tree = written(write_slurm, subnet.truth);
  CHECK(tree.substr(tree.find('\n') + 1) ==
        "SwitchName=leaf0 Nodes=host[0-1]\nSwitchName=leaf1 Nodes=host[2-3]\n"
        "SwitchName=spine0 Switches=leaf0,leaf1\n");

  subnet.unlink(subnet.at("host3", 1));
  const NodeId edge = subnet.add(NodeType::kSwitch, "leaf1", 3);
  subnet.link({edge, 1}, subnet.at("leaf1", 2));
  subnet.link({edge, 2}, subnet.at("host3", 1));
  subnet.link({edge, 3}, {subnet.add(NodeType::kAdapter, "MT4129 Mellanox Technologies", 1), 1});
  const std::string other = written(write_slurm, subnet.truth);
  check_mentions(other, "SwitchName=leaf1_0000000000001060_hosts Nodes=host2\n");
  check_mentions(other, "Switches=leaf1_0000000000001060_hosts,leaf1_0000000000001070\n");
  check_mentions(other, "SwitchName=spine0 Switches=leaf0,leaf1_0000000000001060\n");
  check_mentions(other, "in the description: 1 adapter.");
}

TEST_CASE("Slurm gets ranges that stand for exactly the hosts") {
  const std::vector<std::string> names = {"n8",   "n9",   "n10", "n12",  "m098", "m099",
                                          "m100", "m101", "p9",  "p010", "r1n1", "r2n1",
                                          "a1x",  "a2x",  "7",   "8"};
  FakeSubnet subnet(1, static_cast<int>(names.size()), 1);
  for (size_t i = 0; i < names.size(); ++i) subnet.truth.nodes[i].description = Text(names[i]);
  check_mentions(written(write_slurm, subnet.truth),
                 "Nodes=7,8,a1x,a2x,m[098-101],n[8-10,12],p[9,010],r1n1,r2n1\n");
}

TEST_CASE("Slurm gets a top switch for hosts that cables join, and for no others") {
  FakeSubnet subnet(3, 1, 2);
  subnet.unlink(subnet.at("spine0", 3));
  subnet.unlink(subnet.at("spine1", 1));
  check_mentions(written(write_slurm, subnet.truth), "=whole_fabric_1 Switches=spine0,spine1\n");
  subnet.unlink(subnet.at("spine1", 2));
  CHECK(written(write_slurm, subnet.truth).find("whole_fabric") == std::string::npos);
}

}  // namespace weft::mgmt::test
