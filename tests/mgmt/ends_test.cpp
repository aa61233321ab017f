// Links against what their ends support, from the wire to the finding.
#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct Ends : SmallSubnet {
  Ends() {
    for (const Cable& cable : subnet.truth.cables()) {
      for (const PortRef end : {cable.a, cable.b}) give(end, "1x 2x 4x SDR DDR QDR FDR EDR HDR");
    }
  }

  void give(PortRef end, std::string_view rates) {
    subnet.truth.port(end).supported = subnet.truth.port(end).enabled = *RateSet::parse(rates);
  }
  void run_at(std::string_view rate) { subnet.link(leaf, host, *Rate::parse(rate)); }
  Topology scan() { return discover(transport, {}); }
  std::string problems() { return listing(check(scan())); }

  PortRef leaf = subnet.at("leaf1", 1);
  PortRef host = subnet.at("host2", 1);
  std::string slow = "slow: leaf1 port 1 to host2 port 1 runs at ";
};

}  // namespace

TEST_CASE_METHOD(Ends, "Each supported and enabled width and speed is read, and saved") {
  const std::string rates =
      GENERATE("1x SDR", "2x DDR FDR", "4x QDR EDR", "8x FDR10 HDR", "12x NDR", "4x XDR");
  run_at("4xQDR");
  subnet.truth.port(host).supported = subnet.truth.port(leaf).enabled = *RateSet::parse(rates);
  const Topology found = scan();
  const Port& port = found.port(found.find("host2"));
  CHECK(port.supported.str() == rates);
  CHECK(found.port(port.peer).enabled.str() == rates);
  CHECK(parse_topology(written(write_snapshot, found)).topology == found);
}

TEST_CASE_METHOD(Ends, "A slow link is blamed on the end that is set lower, or on the cable") {
  CHECK(problems().empty());
  run_at("4xEDR");
  const std::string start = slow + "4xEDR, though both ends support 4xHDR";
  CHECK(problems() == start + " and have it enabled: check the cable and its connectors\n");
  subnet.truth.port(host).enabled = *RateSet::parse("1x 4x SDR EDR");
  CHECK(problems() == start + ": host2 port 1 has only 4xEDR enabled\n");
}

TEST_CASE_METHOD(Ends, "Extended speeds that are switched off are not enabled") {
  run_at("4xQDR");
  transport.respond = [&](const Sent& sent) {
    Deliveries replies = subnet.answer(sent);
    if (sent.attribute() == IB_ATTR_PORT_INFO && reaches(sent, "host2")) {
      set(replies.at(0).mad, IB_PORT_LINK_SPEED_EXT_ENABLED_F, 30, IB_SMP_DATA_OFFS);
    }
    return replies;
  };
  check_mentions(problems(), ": host2 port 1 has only 4xQDR enabled\n");
}

TEST_CASE_METHOD(Ends, "A fabric that is slow all over is found, though no link stands out") {
  const std::vector<Cable> cables = subnet.truth.cables();
  for (const Cable& cable : cables) subnet.link(cable.a, cable.b, {4, Speed::kEdr});
  CHECK(check(scan()).size() == cables.size());
}

TEST_CASE_METHOD(Ends, "An older adapter is no fault, and is named as the limit") {
  run_at("4xEDR");
  give(host, "1x 4x SDR DDR QDR FDR EDR");
  CHECK(problems().empty());
  check_mentions(doubts(scan()).at(0), "(0x0000000000001020) port 1 supports no more");
  give(host, "1x SDR");  // which cannot be true, so the neighbours decide
  CHECK(problems() == slow + "4xEDR, its neighbours at 4xHDR\n");
}

TEST_CASE_METHOD(Ends, "A switch's port that claims less than its other ports do is not believed") {
  run_at("4xQDR");
  for (const PortRef end : {leaf, host}) give(end, "1x 4x SDR DDR QDR");
  CHECK(problems() == slow + "4xQDR, its neighbours at 4xHDR\n");
}

TEST_CASE_METHOD(Ends, "Two lanes of HDR are slow only beside hosts that have four") {
  run_at("2xHDR");
  check_mentions(problems(), slow + "2xHDR, though both ends support 4xHDR");
  subnet.link(subnet.at("leaf1", 2), subnet.at("host3", 1), {2, Speed::kHdr});
  CHECK(problems().empty());
}

TEST_CASE_METHOD(Ends, "More than four lanes are expected only if both ends have them enabled") {
  for (const PortRef end : {leaf, host}) give(end, "1x 4x 12x SDR HDR");
  check_mentions(problems(), slow + "4xHDR, though both ends support 12xHDR");
  subnet.truth.port(host).enabled = *RateSet::parse("1x 4x SDR HDR");
  CHECK(problems().empty());
}

}  // namespace weft::mgmt::test
