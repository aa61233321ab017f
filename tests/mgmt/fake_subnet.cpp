#include "tests/mgmt/fake_subnet.hpp"

#include <algorithm>
#include <set>

namespace weft::mgmt::test {
namespace {

constexpr int kData = IB_SMP_DATA_OFFS;

void fill_rate(Packet& reply, Rate rate) {
  const std::map<int, int> widths = {{0, 0}, {1, 1}, {2, 16}, {4, 2}, {8, 4}, {12, 8}};
  const std::map<Speed, int> extended = {
      {Speed::kFdr, 1}, {Speed::kEdr, 2}, {Speed::kHdr, 4}, {Speed::kNdr, 8}, {Speed::kXdr, 8}};
  const int basic = rate.speed == Speed::kSdr ? 1 : rate.speed == Speed::kDdr ? 2 : 4;
  set(reply, IB_PORT_LINK_WIDTH_ACTIVE_F, widths.at(rate.lanes), kData);
  set(reply, IB_PORT_LINK_SPEED_ACTIVE_F, basic, kData);
  if (extended.contains(rate.speed)) {
    set(reply, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, extended.at(rate.speed), kData);
  }
  if (rate.speed == Speed::kXdr) reply[kData + 56] = 0x20;
}

// The bits that a field has for the set's words. `words` are those of its bits, from the lowest.
unsigned bits_for(RateSet set, std::initializer_list<const char*> words) {
  unsigned bits = 0;
  unsigned bit = 1;
  for (const char* word : words) {
    if ((set & *RateSet::parse(word)) != RateSet()) bits |= bit;
    bit <<= 1;
  }
  return bits;
}

void fill_rates(Packet& reply, RateSet rates, std::array<MAD_FIELDS, 3> fields, int xdr_bit) {
  set(reply, fields[0], bits_for(rates, {"1x", "4x", "8x", "12x", "2x"}), kData);
  set(reply, fields[1], bits_for(rates, {"SDR", "DDR", "QDR"}), kData);
  set(reply, fields[2], bits_for(rates, {"FDR", "EDR", "HDR", "NDR"}), kData);
  reply[kData + 56] |= static_cast<uint8_t>(bits_for(rates, {"XDR"}) << xdr_bit);
}

}  // namespace

FakeSubnet::FakeSubnet() {
  truth.origin = {0, 1};
  truth.manager_lid = 1;
}

FakeSubnet::FakeSubnet(int leaves, int hosts_per_leaf, int spines) : FakeSubnet() {
  const auto name = [](const char* kind, int number) { return kind + std::to_string(number); };
  const auto port = [](int index) { return static_cast<uint8_t>(index + 1); };
  for (int i = 0; i < leaves * hosts_per_leaf; ++i) add(NodeType::kAdapter, name("host", i), 1);
  for (int i = 0; i < spines; ++i) add(NodeType::kSwitch, name("spine", i), port(leaves - 1));
  for (int i = 0; i < leaves; ++i) {
    const NodeId leaf = add(NodeType::kSwitch, name("leaf", i), port(hosts_per_leaf + spines - 1));
    for (int j = 0; j < hosts_per_leaf; ++j) {
      link({leaf, port(j)}, at(name("host", i * hosts_per_leaf + j), 1));
    }
    for (int j = 0; j < spines; ++j) {
      link({leaf, port(hosts_per_leaf + j)}, at(name("spine", j), port(i)));
    }
  }
}

NodeId FakeSubnet::add(NodeType type, const std::string& description, uint8_t ports) {
  const uint64_t guid = 0x1000 + 0x10 * truth.nodes.size();
  const NodeId node =
      truth.add_node({type, guid, guid, 0x2c9, 0x101b, false, Text(description)}, ports);
  for (unsigned number = type == NodeType::kSwitch ? 0 : 1; number <= ports; ++number) {
    Port& port = truth.nodes[node].ports[number];
    port.state = number == 0 ? PortState::kActive : PortState::kDown;
    port.physical = number == 0 ? PhysicalState::kUp : PhysicalState::kPolling;
    if (type == NodeType::kSwitch && number != 0) continue;
    port.guid = guid + number;
    port.lid = ++last_lid_;
    port.runs_manager = port.lid == 1;
  }
  return node;
}

void FakeSubnet::link(PortRef a, PortRef b, Rate rate) {
  truth.connect(a, b);
  for (const PortRef end : {a, b}) {
    truth.port(end).rate = rate;
    truth.port(end).state = PortState::kActive;
    truth.port(end).physical = PhysicalState::kUp;
  }
}

void FakeSubnet::unlink(PortRef a) {
  for (const PortRef end : {a, truth.port(a).peer}) {
    truth.port(end).peer = {};
    truth.port(end).rate = {};
    truth.port(end).state = PortState::kDown;
    truth.port(end).physical = PhysicalState::kPolling;
  }
}

NodeId FakeSubnet::id(std::string_view description) const {
  for (NodeId node = 0; node < truth.nodes.size(); ++node) {
    if (truth.nodes[node].description.str() == description) return node;
  }
  throw std::logic_error("no such node");
}

PortRef FakeSubnet::at(std::string_view description, uint8_t number) const {
  return {id(description), number};
}

PortRef FakeSubnet::target(const Sent& sent) const {
  if (get(sent.mad, IB_MAD_MGMTCLASS_F) != IB_SMI_DIRECT_CLASS) {
    return sent.to.lid <= last_lid_ ? truth.find(std::to_string(sent.to.lid)) : PortRef();
  }
  PortRef here = truth.origin;
  for (uint32_t hop = 1; here && hop <= get(sent.mad, IB_DRSMP_HOPCNT_F); ++hop) {
    const PortRef out{here.node, sent.mad[128 + hop]};
    const bool forwards = truth.nodes[here.node].is_switch() || (hop == 1 && out == here);
    here = forwards && truth.has(out) ? truth.port(out).peer : PortRef();
  }
  return here;
}

Deliveries FakeSubnet::answer(const Sent& sent) const {
  const PortRef here = target(sent);
  if (!here) return {};
  const Node& node = truth.nodes[here.node];
  const PortRef asked{here.node, static_cast<uint8_t>(sent.modifier())};
  Packet reply = sent.reply();
  if (get(sent.mad, IB_MAD_MGMTCLASS_F) == IB_PERFORMANCE_CLASS) {
    const auto number = static_cast<uint8_t>(get(sent.mad, IB_PC_PORT_SELECT_F, kData));
    if (const auto it = truth.errors.find({here.node, number}); it != truth.errors.end()) {
      set(reply, IB_PC_ERR_SYM_F, it->second[0], kData);
      set(reply, IB_PC_LINK_DOWNED_F, it->second[kLinkDowned], kData);
    }
  } else if (sent.attribute() == IB_ATTR_NODE_INFO) {
    fill_node_info(reply, here);
  } else if (sent.attribute() == IB_ATTR_NODE_DESC) {
    std::copy_n(node.description.str().begin(), node.description.str().size(), &reply[kData]);
  } else if (sent.attribute() == IB_ATTR_SWITCH_INFO) {
    set(reply, IB_SW_LINEAR_FDB_TOP_F, last_lid_, kData);
  } else if (sent.attribute() == IB_ATTR_LINEARFORWTBL) {
    for (uint32_t i = 0; i < 64; ++i) {
      reply[kData + i] = forward(here.node, static_cast<uint16_t>(sent.modifier() * 64 + i));
    }
  } else if (!truth.has(asked)) {
    reply = sent.reply(IB_MAD_STS_INV_ATTR_VALUE);
  } else if (sent.attribute() == IB_ATTR_PORT_INFO) {
    fill_port_info(reply, asked.number == 0 && !node.is_switch() ? here : asked);
  } else {
    const bool fdr10 = truth.port(asked).rate.speed == Speed::kFdr10;
    set(reply, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F, fdr10 ? 1 : 0, kData);
    set(reply, IB_MLNX_EXT_PORT_LINK_SPEED_SUPPORTED_F,
        bits_for(truth.port(asked).supported, {"FDR10"}), kData);
    set(reply, IB_MLNX_EXT_PORT_LINK_SPEED_ENABLED_F,
        bits_for(truth.port(asked).enabled, {"FDR10"}), kData);
  }
  return {{reply}};
}

void FakeSubnet::fill_node_info(Packet& reply, PortRef at) const {
  const Node& node = truth.nodes[at.node];
  set(reply, IB_NODE_TYPE_F, static_cast<int>(node.type), kData);
  set(reply, IB_NODE_NPORTS_F, node.port_count(), kData);
  set(reply, IB_NODE_LOCAL_PORT_F, at.number, kData);
  set(reply, IB_NODE_GUID_F, node.guid, kData);
  set(reply, IB_NODE_SYSTEM_GUID_F, node.system_guid, kData);
  set(reply, IB_NODE_PORT_GUID_F, truth.addressed(at).guid, kData);
  set(reply, IB_NODE_VENDORID_F, node.vendor, kData);
  set(reply, IB_NODE_DEVID_F, node.device, kData);
}

void FakeSubnet::fill_port_info(Packet& reply, PortRef ref) const {
  const Port& port = truth.port(ref);
  if (port.guid != 0) {
    set(reply, IB_PORT_LID_F, port.lid, kData);
    set(reply, IB_PORT_LMC_F, port.lmc, kData);
    set(reply, IB_PORT_SMLID_F, *truth.manager_lid, kData);
    set(reply, IB_PORT_CAPMASK_F, 0xc000 | (port.runs_manager ? 2 : 0), kData);
    set(reply, IB_PORT_CAPMASK2_F, 0x800, kData);
  }
  set(reply, IB_PORT_STATE_F, static_cast<int>(port.state), kData);
  set(reply, IB_PORT_PHYS_STATE_F, static_cast<int>(port.physical), kData);
  fill_rate(reply, port.rate);
  fill_rates(reply, port.supported,
             {IB_PORT_LINK_WIDTH_SUPPORTED_F, IB_PORT_LINK_SPEED_SUPPORTED_F,
              IB_PORT_LINK_SPEED_EXT_SUPPORTED_F},
             3);
  fill_rates(reply, port.enabled,
             {IB_PORT_LINK_WIDTH_ENABLED_F, IB_PORT_LINK_SPEED_ENABLED_F,
              IB_PORT_LINK_SPEED_EXT_ENABLED_F},
             0);
}

uint8_t FakeSubnet::forward(NodeId from, uint16_t lid) const {
  if (const auto it = forwarding.find({from, lid}); it != forwarding.end()) return it->second;
  if (lid == 0 || lid > last_lid_) return 255;
  std::vector<NodeId> queue{truth.find(std::to_string(lid)).node};
  if (queue[0] == from) return 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const Port& port : truth.nodes[queue[next]].ports) {
      if (port.peer.node == from) return port.peer.number;
      const bool is_new = std::find(queue.begin(), queue.end(), port.peer.node) == queue.end();
      if (port.peer && is_new) queue.push_back(port.peer.node);
    }
  }
  return 255;
}

std::string outline(const Topology& topology) {
  const auto end = [&](PortRef ref) {
    return topology.label(ref) + " guid " + std::to_string(topology.addressed(ref).guid) + " lid " +
           std::to_string(topology.addressed(ref).lid);
  };
  std::multiset<std::string> lines;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    lines.insert(topology.label(id).append(name_of(topology.nodes[id].type)));
  }
  for (const Cable& cable : topology.cables()) {
    lines.insert(std::min(end(cable.a), end(cable.b)) + " - " +
                 std::max(end(cable.a), end(cable.b)) + ' ' + cable.rate.str());
  }
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  return text;
}

}  // namespace weft::mgmt::test
