// Single questions to a node or to the subnet manager. Each throws MadError.
#pragma once

#include <variant>
#include <weft/mgmt/attributes.hpp>
#include <weft/mgmt/mad.hpp>

namespace weft::mgmt {

// A directed route, for which the port needs kSubnetByRoute, or a LID, which needs kSubnetByLid.
using Address = std::variant<Route, uint16_t>;

NodeInfo query_node_info(MadPort& port, const Address& node);
Text query_description(MadPort& port, const Address& node);
PortInfo query_port_info(MadPort& port, const Address& node, uint8_t number);
SwitchInfo query_switch_info(MadPort& port, const Address& node);

inline constexpr uint8_t kNoRoute = 255;

// The port by which a switch forwards to `lid`, or kNoRoute.
uint8_t query_forwarding_entry(MadPort& port, const Address& node, uint16_t lid);
// The same for each LID from zero to the table's highest.
std::vector<uint8_t> query_forwarding_table(MadPort& port, const Address& node);

// These need kPerformance.
PortCounters query_port_counters(MadPort& port, uint16_t lid, uint8_t number);
CounterCapabilities query_counter_capabilities(MadPort& port, uint16_t lid);
TrafficCounters query_traffic_counters(MadPort& port, uint16_t lid, uint8_t number,
                                       CounterCapabilities capabilities);

// Needs kSubnetAdministration. A destination of zero asks for a path to every port.
std::vector<PathRecord> query_path_records(MadPort& port, uint16_t manager_lid, uint16_t source,
                                           uint16_t destination);

}  // namespace weft::mgmt
