// Attributes, from the data of a reply that decode_reply() accepted.
#pragma once

#include <weft/mgmt/attributes.hpp>
#include <weft/mgmt/topology.hpp>
#include <weft/mgmt/transport.hpp>

namespace weft::mgmt {

// Throws MadError for a node that cannot exist.
NodeInfo decode_node_info(Bytes data);
Text decode_description(Bytes data);
Capabilities decode_capabilities(Bytes port_info);
PortInfo decode_port_info(Bytes data, Capabilities capabilities);
SwitchInfo decode_switch_info(Bytes data);
PortCounters decode_port_counters(Bytes data);
CounterCapabilities decode_counter_capabilities(Bytes class_port_info);
// From PortCounters, and then what PortCountersExtended has wider.
TrafficCounters decode_traffic(Bytes data, CounterCapabilities capabilities);
void decode_extended_traffic(Bytes data, CounterCapabilities capabilities, TrafficCounters& into);
PathRecord decode_path_record(Bytes record);

// Older devices leave a request for Mellanox's extended port information unanswered.
bool may_run_fdr10(uint32_t vendor, uint16_t device);
void decode_fdr10(Bytes extended_port_info, Port& port);

}  // namespace weft::mgmt
