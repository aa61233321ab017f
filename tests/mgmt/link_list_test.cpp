// iblinkinfo's lines that ibsim cannot bring about. live_test.py reads the real program's.
#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

struct LinkList {
  static void refuses(const std::string& content, const std::string& message) {
    check_mentions(failure_of<ParseError>([&] { parse_topology(content); }).what(), message);
  }

  std::string text = sample("link-list.txt");
  Topology topology = parse_topology(text).topology;
};

}  // namespace

TEST_CASE_METHOD(LinkList, "iblinkinfo's states, remarks and silences become findings") {
  CHECK(listing(check(topology)) ==
        R"(incomplete: MF0;leaf:SX6036/U1 port 6: iblinkinfo does not list the port
incomplete: MF0;leaf:SX6036/U1 port 5: iblinkinfo did not reach the node beyond
inactive: MF0;leaf:SX6036/U1 port 2 to node02 mlx5_0 port 1 is initializing: )"
        R"(the subnet manager has not activated it
down: MF0;leaf:SX6036/U1 port 4 has no link: it is stuck training
slow: MF0;leaf:SX6036/U1 port 2 to node02 mlx5_0 port 1 runs at 4xQDR, )"
        R"(though both ends support 4xFDR10
slow: MF0;leaf:SX6036/U1 port 3 to node02 mlx5_0 port 2 runs at 1xEDR, )"
        R"(though both ends support 4xHDR
)");
  CHECK(topology.rate(topology.find("node01 \"a\"")) == Rate{4, Speed::kNdr});
  CHECK(topology.find("3") == PortRef{0, 2});
  CHECK(topology.find("10") == topology.find("0x0002c90400000000"));
}

TEST_CASE_METHOD(LinkList, "iblinkinfo's output as people save it reads as the clean one") {
  const std::string saved = "\xef\xbb\xbf[root@n ~]# iblinkinfo\n" + text + "[root@n ~]# ";
  CHECK(parse_topology(replaced(saved, "\n", "\r\n")).topology == topology);
}

TEST_CASE_METHOD(LinkList, "iblinkinfo's output is refused if it is partial or ambiguous") {
  for (size_t size = 1; size < text.size() - 1; ++size) refuses(text.substr(0, size), "line ");
  refuses(text.substr(text.find('\n')), "line 2: no heading");
  refuses(text + text, "line 14: repeats line 2");
  refuses(replaced(text, "106.25", "106,25"), "line 5: expected a speed");
  refuses("Switch: 0x1 a:\n 1 4[ ] ==( Down/ Polling)==> [ ] \"\" ( )", "given --down?");
  const std::string cable = " 0 1[ ] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> 0 1[ ] \"b\" ( )\n";
  refuses("CA: a:\n0x1" + cable + "CA: a:\n0x2" + cable, "line 4: without LIDs");
}

TEST_CASE("With -l, iblinkinfo's GUIDs tell a switch from an adapter with two ports") {
  const std::string link = "[ ] ==( 4X 2.5 Gbps Initialize/ LinkUp)==> ";
  const Topology topology = parse_topology("0x11 \"  a\" 0 1" + link + "0x20 0 1[ ] \"a\" ( )\n" +
                                           "0x12 \"  a\" 0 2" + link + "0x20 0 2[ ] \"a\" ( )\n" +
                                           "0x20 \"  a\" 0 1" + link + "0x11 0 1[ ] \"a\" ( )\n" +
                                           "0x20 \"  a\" 0 2" + link + "0x12 0 2[ ] \"a\" ( )\n")
                                .topology;
  check_mentions(written(write_summary, topology), "1 switch, 1 adapter, 2 cables at 4xSDR");
}

}  // namespace weft::mgmt::test
