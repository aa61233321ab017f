// ibnetdiscover exits with 0 when a request gets no reply. Its only sign of what it has missed is a
// line on standard error:
//
//   src/query_smp.c:199; umad (DR path slid 0; dlid 0; 0,1,4 Attr 0x11:0) bad status 110; ...
#include <algorithm>

#include "mgmt/format.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return contains(text, part); });
}

// libibnetdisc's start with a source file's name and a line number. A log may put a time or a
// host's name before any of them.
bool is_from_scan(std::string_view text) {
  const std::string_view first = text.substr(0, text.find(' '));
  return first == "ibnetdiscover:" || (contains(first, ".c:") && first.ends_with(';')) ||
         mentions(text, {"ibwarn:", "ibpanic:", "iberror:", ") bad status ", "timed out"});
}

// NodeInfo is asked of the node behind a port, so without a reply the route ends at that port.
PortRef place_of(std::string_view warning, const Topology& topology) {
  constexpr std::string_view kRoute = "; 0";
  constexpr std::string_view kPortInfo = " Attr 0x15:";
  const size_t end = warning.find(" Attr ");
  const size_t start = warning.rfind(kRoute, end);
  if (!topology.origin || end == warning.npos || start == warning.npos) return {};
  std::string_view hops = warning.substr(0, end).substr(start + kRoute.size());
  NodeId node = topology.origin.node;
  const auto port_at = [&](std::string_view text) {
    const uint64_t number = parse_number(text).value_or(UINT64_MAX);
    const PortRef ref{node, static_cast<uint8_t>(number)};
    return number <= UINT8_MAX && topology.has(ref) ? ref : PortRef();
  };
  while (hops.starts_with(',')) {
    const size_t size = std::min(hops.find(',', 1), hops.size());
    const PortRef out = port_at(hops.substr(1, size - 1));
    if (!out || !topology.port(out).peer) return out;
    node = topology.port(out).peer.node;
    hops.remove_prefix(size);
  }
  if (!warning.substr(end).starts_with(kPortInfo)) return {node, 0};
  const std::string_view modifier = warning.substr(end + kPortInfo.size());
  const PortRef port = port_at(modifier.substr(0, modifier.find(')')));
  return port ? port : PortRef{node, 0};
}

}  // namespace

bool is_warning(std::string_view text) {
  return text.starts_with("WARNING ") || text.starts_with("Warning: ") || is_from_scan(text);
}

// An unknown warning counts as a loss. These do not: ibsim's greeting, a chassis that -g cannot
// make out, and a device that refuses Mellanox's attribute for FDR10.
bool reports_loss(std::string_view warning) {
  const bool refused = contains(warning, " mad (") && contains(warning, " Attr 0xff90:");
  return is_from_scan(warning) && !refused && !mentions(warning, {"sim_connect:", "chassis.c:"});
}

Gap gap_for(std::string_view program, const Line& warning, const Topology& topology) {
  constexpr size_t kLongest = 240;
  return {
      place_of(warning.rest(), topology),
      Text(fmt::format("{} warned: {}", program, Text(warning.rest()).shortened(kLongest).str()))};
}

}  // namespace weft::mgmt
