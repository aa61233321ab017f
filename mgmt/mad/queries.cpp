#include <algorithm>
#include <weft/mgmt/queries.hpp>

#include "mgmt/mad/decode.hpp"
#include "mgmt/mad/fields.hpp"
#include "mgmt/mad/wire.hpp"

namespace weft::mgmt {
namespace {

constexpr size_t kLidsPerBlock = 64;

std::vector<uint8_t> get_attribute(MadPort& port, const Address& node, uint16_t attribute,
                                   size_t modifier = 0) {
  Request request{.attribute = attribute, .modifier = static_cast<uint32_t>(modifier)};
  if (const Route* route = std::get_if<Route>(&node)) {
    request.route = *route;
  } else {
    request.mad_class = MadClass::kSubnetByLid;
    request.lid = std::get<uint16_t>(node);
  }
  return port.call(request).data;
}

// Both attributes of counters have the port's number in the same place.
std::vector<uint8_t> get_counters(MadPort& port, uint16_t lid, uint16_t attribute, uint8_t number) {
  Request request{.mad_class = MadClass::kPerformance,
                  .attribute = attribute,
                  .lid = lid,
                  .data = std::vector<uint8_t>(kAttributeSize)};
  mad_set_field(request.data.data(), 0, IB_PC_PORT_SELECT_F, number);
  return port.call(request).data;
}

// Entries above this are not in force, whatever they hold.
size_t highest_forwarded_lid(MadPort& port, const Address& node) {
  return std::min(query_switch_info(port, node).highest_lid, kMaxUnicastLid);
}

}  // namespace

NodeInfo query_node_info(MadPort& port, const Address& node) {
  return decode_node_info(get_attribute(port, node, IB_ATTR_NODE_INFO));
}

Text query_description(MadPort& port, const Address& node) {
  return decode_description(get_attribute(port, node, IB_ATTR_NODE_DESC));
}

// On an adapter, port 0 stands for the one that the request reached.
PortInfo query_port_info(MadPort& port, const Address& node, uint8_t number) {
  const std::vector<uint8_t> data = get_attribute(port, node, IB_ATTR_PORT_INFO, number);
  if (number == 0 || query_node_info(port, node).type != NodeType::kSwitch) {
    return decode_port_info(data, decode_capabilities(data));
  }
  return decode_port_info(data, decode_capabilities(get_attribute(port, node, IB_ATTR_PORT_INFO)));
}

SwitchInfo query_switch_info(MadPort& port, const Address& node) {
  return decode_switch_info(get_attribute(port, node, IB_ATTR_SWITCH_INFO));
}

uint8_t query_forwarding_entry(MadPort& port, const Address& node, uint16_t lid) {
  if (lid > highest_forwarded_lid(port, node)) return kNoRoute;
  return get_attribute(port, node, IB_ATTR_LINEARFORWTBL, lid / kLidsPerBlock)[lid % kLidsPerBlock];
}

std::vector<uint8_t> query_forwarding_table(MadPort& port, const Address& node) {
  const size_t size = highest_forwarded_lid(port, node) + 1;
  std::vector<uint8_t> table;
  for (size_t block = 0; table.size() < size; ++block) {
    const std::vector<uint8_t> entries = get_attribute(port, node, IB_ATTR_LINEARFORWTBL, block);
    table.insert(table.end(), entries.begin(), entries.end());
  }
  table.resize(size);
  return table;
}

PortCounters query_port_counters(MadPort& port, uint16_t lid, uint8_t number) {
  return decode_port_counters(get_counters(port, lid, IB_GSI_PORT_COUNTERS, number));
}

CounterCapabilities query_counter_capabilities(MadPort& port, uint16_t lid) {
  return decode_counter_capabilities(get_counters(port, lid, CLASS_PORT_INFO, 0));
}

TrafficCounters query_traffic_counters(MadPort& port, uint16_t lid, uint8_t number,
                                       CounterCapabilities capabilities) {
  TrafficCounters counters;
  if (!capabilities.extended_all) {
    counters = decode_traffic(get_counters(port, lid, IB_GSI_PORT_COUNTERS, number), capabilities);
  }
  if (capabilities.extended_data) {
    decode_extended_traffic(get_counters(port, lid, IB_GSI_PORT_COUNTERS_EXT, number), capabilities,
                            counters);
  }
  return counters;
}

std::vector<PathRecord> query_path_records(MadPort& port, uint16_t manager_lid, uint16_t source,
                                           uint16_t destination) {
  constexpr uint64_t kByDestination = 1 << 4;
  constexpr uint64_t kBySource = 1 << 5;
  constexpr uint64_t kByCount = 1 << 12;
  constexpr uint32_t kMostPaths = 127;
  Request request{.mad_class = MadClass::kSubnetAdministration,
                  .attribute = IB_SA_ATTR_PATHRECORD,
                  .lid = manager_lid,
                  .method = Method::kGetTable,
                  .component_mask = kBySource | kByCount | (destination != 0 ? kByDestination : 0),
                  .data = std::vector<uint8_t>(IB_SA_PR_RECSZ)};
  mad_set_field(request.data.data(), 0, IB_SA_PR_SLID_F, source);
  mad_set_field(request.data.data(), 0, IB_SA_PR_DLID_F, destination);
  mad_set_field(request.data.data(), 0, IB_SA_PR_NPATH_F, destination != 0 ? kMostPaths : 1);
  const Reply table = port.call(request);
  std::vector<PathRecord> records;
  for (size_t at = 0; at < table.data.size(); at += table.record_size) {
    records.push_back(decode_path_record(Bytes(table.data).subspan(at, table.record_size)));
  }
  return records;
}

}  // namespace weft::mgmt
