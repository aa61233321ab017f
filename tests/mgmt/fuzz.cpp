// Gives each input to the file readers, or with WEFT_FUZZ_REPLIES set takes it as a list of faults
// to put into a sound subnet's replies. Whatever is accepted goes through every check and writer.
#include <cstdlib>
#include <sstream>
#include <weft/mgmt/discovery.hpp>
#include <weft/mgmt/files.hpp>
#include <weft/mgmt/queries.hpp>
#include <weft/mgmt/traffic.hpp>

#include "tests/mgmt/fake_subnet.hpp"

namespace weft::mgmt::test {
namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

bool refuses(const std::function<void()>& work) {
  try {
    work();
    return false;
  } catch (const Error&) {
    return true;
  }
}

void use_everywhere(const Topology& topology) {
  for (const auto write : {write_summary, write_ibnetdiscover, write_slurm, write_graphviz,
                           write_svg, write_csv, write_snapshot}) {
    std::ostringstream out;
    write(out, topology);
    const std::string text = out.str();
    require(text.find_first_of("\x1b\r\a") == text.npos, "a control character got through");
    if (write != write_snapshot) continue;
    require(parse_topology(text).topology == topology, "the snapshot reads as something else");
  }
  require(diff(topology, topology).size() == 2 * topology.gaps.size(), "it differs from itself");
  static const Topology other = FakeSubnet(2, 1, 2).truth;
  diff(topology, other);
}

void fuzz_files(std::string_view content) {
  Topology topology;
  if (!refuses([&] { topology = parse_topology(content).topology; })) use_everywhere(topology);
  refuses([&] { parse_name_map(content); });
  refuses([&] { parse_management_key(content); });
  refuses([&] { news_since(parse_findings(content), check(topology), topology); });
}

// A fault is three bytes: the request's number, an offset, and a value. Some offsets that the
// library never reads mean other things.
Deliveries with_faults(Deliveries replies, size_t request, Bytes faults) {
  for (; faults.size() >= 3 && !replies.empty(); faults = faults.subspan(3)) {
    if (faults[0] % 96 != request) continue;
    Packet& mad = replies[0].mad;
    const uint8_t value = faults[2];
    switch (faults[1]) {
      case 255: return {};
      case 254: mad.resize(value * size_t{8}); break;
      case 253: replies[0].delay = Milliseconds(value * 8); break;
      case 252: replies.push_back(Delivery(replies[0])); break;
      default:
        if (faults[1] % 128U < mad.size()) mad[faults[1] % 128] = value;
    }
  }
  return replies;
}

Deliveries one_path(const Sent& sent) {
  Packet reply = sent.reply();
  set(reply, IB_SA_RMPP_FLAGS_F, IB_RMPP_FLAG_ACTIVE | IB_RMPP_FLAG_FIRST | IB_RMPP_FLAG_LAST);
  set(reply, IB_SA_RMPP_LEN_F, 84);
  set(reply, IB_SA_ATTROFFS_F, 8);
  return {{reply}};
}

void fuzz_replies(Bytes faults) {
  static const FakeSubnet subnet(2, 1, 2);
  ScriptedTransport transport;
  transport.respond = [&](const Sent& sent) {
    const bool is_table = get(sent.mad, IB_MAD_MGMTCLASS_F) == IB_SA_CLASS;
    return with_faults(is_table ? one_path(sent) : subnet.answer(sent), transport.sent.size() - 1,
                       faults);
  };
  MadPort port(transport, {},
               {MadClass::kSubnetByRoute, MadClass::kPerformance, MadClass::kSubnetAdministration});
  refuses([&] { query_path_records(port, 1, 1, 2); });
  refuses([&] { route_to_lid(port, 2); });
  Topology topology;
  if (refuses([&] { topology = discover(transport, {}); })) return;
  read_error_counters(port, topology);
  const Samples first = sample_traffic(transport, port, topology);
  std::ostringstream out;
  write_top(out, topology, traffic_since(first, transport, port, topology), 3);
  refuses([&] { trace_route(port, topology, topology.origin, topology.find("host1")); });
  use_everywhere(topology);
}

}  // namespace
}  // namespace weft::mgmt::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool replies = std::getenv("WEFT_FUZZ_REPLIES") != nullptr;
  if (replies) {
    weft::mgmt::test::fuzz_replies({data, size});
  } else {
    weft::mgmt::test::fuzz_files({reinterpret_cast<const char*>(data), size});
  }
  return 0;
}
