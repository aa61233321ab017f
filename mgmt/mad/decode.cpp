#include "mgmt/mad/decode.hpp"

#include <endian.h>
#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>

#include <algorithm>
#include <cstring>

#include "mgmt/format.hpp"
#include "mgmt/mad/fields.hpp"
#include "mgmt/mad/wire.hpp"

namespace weft::mgmt {
namespace {

uint8_t active_lanes(Bytes data) {
  switch (field(data, IB_PORT_LINK_WIDTH_ACTIVE_F)) {
    case 1: return 1;
    case 2: return 4;
    case 4: return 8;
    case 8: return 12;
    case 16: return 2;
    default: return 0;
  }
}

// LinkSpeedExtActive2, bits 449 and 450, for which older libibmad has no accessor.
unsigned second_extended_speed(Bytes data) { return data[56] >> 5 & 3; }

// The newest of the three speed fields that the port has, and that is not zero, counts.
Speed active_speed(Bytes data, Capabilities capabilities) {
  if (capabilities.extended_speeds_2 && second_extended_speed(data) != 0) {
    return second_extended_speed(data) == 1 ? Speed::kXdr : Speed::kUnknown;
  }
  switch (capabilities.extended_speeds ? field(data, IB_PORT_LINK_SPEED_EXT_ACTIVE_F) : 0) {
    case 0: break;
    case 1: return Speed::kFdr;
    case 2: return Speed::kEdr;
    case 4: return Speed::kHdr;
    case 8: return Speed::kNdr;
    default: return Speed::kUnknown;
  }
  switch (field(data, IB_PORT_LINK_SPEED_ACTIVE_F)) {
    case 1: return Speed::kSdr;
    case 2: return Speed::kDdr;
    case 4: return Speed::kQdr;
    default: return Speed::kUnknown;
  }
}

// Each argument is a field of PortInfo, with a bit for each width or speed.
RateSet rate_set(Capabilities capabilities, unsigned widths, unsigned speeds, unsigned extended,
                 unsigned second_extended) {
  constexpr unsigned kExtendedDisabled = 30;
  RateSet set;
  const auto add = [&](unsigned bits, std::initializer_list<Rate> meanings) {
    for (const Rate meaning : meanings) {
      if ((bits & 1) != 0) set.add(meaning);
      bits >>= 1;
    }
  };
  add(widths, {{1}, {4}, {8}, {12}, {2}});
  add(speeds, {{0, Speed::kSdr}, {0, Speed::kDdr}, {0, Speed::kQdr}});
  if (capabilities.extended_speeds && extended != kExtendedDisabled) {
    add(extended, {{0, Speed::kFdr}, {0, Speed::kEdr}, {0, Speed::kHdr}, {0, Speed::kNdr}});
  }
  if (capabilities.extended_speeds_2) add(second_extended, {{0, Speed::kXdr}});
  return set;
}

template <class State>
State state_field(Bytes data, MAD_FIELDS name, State highest) {
  const auto state = field<State>(data, name);
  return state <= highest ? state : State::kUnknown;
}

}  // namespace

NodeInfo decode_node_info(Bytes data) {
  const NodeInfo info{
      .type = field<NodeType>(data, IB_NODE_TYPE_F),
      .port_count = field<uint8_t>(data, IB_NODE_NPORTS_F),
      .arrival_port = field<uint8_t>(data, IB_NODE_LOCAL_PORT_F),
      .guid = field<uint64_t>(data, IB_NODE_GUID_F),
      .port_guid = field<uint64_t>(data, IB_NODE_PORT_GUID_F),
      .system_guid = field<uint64_t>(data, IB_NODE_SYSTEM_GUID_F),
      .vendor = field(data, IB_NODE_VENDORID_F),
      .device = field<uint16_t>(data, IB_NODE_DEVID_F),
  };
  if (info.type < NodeType::kAdapter || info.type > NodeType::kRouter || info.port_count == 0 ||
      info.arrival_port > info.port_count ||
      (info.arrival_port == 0 && info.type != NodeType::kSwitch)) {
    throw MadError(MadError::Kind::kMalformed,
                   fmt::format("the reply is impossible: port {} of {} on a node of type {}",
                               info.arrival_port, info.port_count, static_cast<int>(info.type)));
  }
  return info;
}

Text decode_description(Bytes data) {
  const auto* text = reinterpret_cast<const char*>(data.data());
  return Text({text, strnlen(text, kAttributeSize)});
}

Capabilities decode_capabilities(Bytes port_info) {
  const auto bit = [&](MAD_FIELDS mask, int number) {
    return (field(port_info, mask) >> number & 1) != 0;
  };
  const bool has_second_mask = bit(IB_PORT_CAPMASK_F, 15);
  return {.runs_manager = bit(IB_PORT_CAPMASK_F, 1),
          .extended_speeds = bit(IB_PORT_CAPMASK_F, 14),
          .extended_speeds_2 = has_second_mask && bit(IB_PORT_CAPMASK2_F, 11)};
}

PortInfo decode_port_info(Bytes data, Capabilities capabilities) {
  return {
      .lid = field<uint16_t>(data, IB_PORT_LID_F),
      .lmc = field<uint8_t>(data, IB_PORT_LMC_F),
      .manager_lid = field<uint16_t>(data, IB_PORT_SMLID_F),
      .state = state_field(data, IB_PORT_STATE_F, PortState::kActive),
      .physical = state_field(data, IB_PORT_PHYS_STATE_F, PhysicalState::kTesting),
      .rate = {active_lanes(data), active_speed(data, capabilities)},
      .capabilities = capabilities,
      // LinkSpeedExtSupported2 and LinkSpeedExtEnabled2 follow LinkSpeedExtActive2.
      .supported = rate_set(capabilities, field(data, IB_PORT_LINK_WIDTH_SUPPORTED_F),
                            field(data, IB_PORT_LINK_SPEED_SUPPORTED_F),
                            field(data, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F), data[56] >> 3 & 3),
      .enabled = rate_set(capabilities, field(data, IB_PORT_LINK_WIDTH_ENABLED_F),
                          field(data, IB_PORT_LINK_SPEED_ENABLED_F),
                          field(data, IB_PORT_LINK_SPEED_EXT_ENABLED_F), data[56] & 7),
  };
}

SwitchInfo decode_switch_info(Bytes data) {
  return {field<uint16_t>(data, IB_SW_LINEAR_FDB_CAP_F),
          field<uint16_t>(data, IB_SW_LINEAR_FDB_TOP_F), field(data, IB_SW_ENHANCED_PORT0_F) != 0};
}

PortCounters decode_port_counters(Bytes data) {
  static constexpr std::array<MAD_FIELDS, kErrorNames.size()> kFields = {
      IB_PC_ERR_SYM_F,       IB_PC_LINK_RECOVERS_F,  IB_PC_LINK_DOWNED_F,    IB_PC_ERR_RCV_F,
      IB_PC_ERR_PHYSRCV_F,   IB_PC_ERR_SWITCH_REL_F, IB_PC_XMT_DISCARDS_F,   IB_PC_ERR_XMTCONSTR_F,
      IB_PC_ERR_RCVCONSTR_F, IB_PC_ERR_LOCALINTEG_F, IB_PC_ERR_EXCESS_OVR_F, IB_PC_VL15_DROPPED_F,
  };
  PortCounters counters{.words_sent = field(data, IB_PC_XMT_BYTES_F),
                        .words_received = field(data, IB_PC_RCV_BYTES_F),
                        .packets_sent = field(data, IB_PC_XMT_PKTS_F),
                        .packets_received = field(data, IB_PC_RCV_PKTS_F)};
  std::transform(kFields.begin(), kFields.end(), counters.errors.begin(),
                 [&](MAD_FIELDS name) { return field<uint16_t>(data, name); });
  return counters;
}

CounterCapabilities decode_counter_capabilities(Bytes class_port_info) {
  const uint32_t mask = field(class_port_info, IB_CPI_CAPMASK_F);
  const bool extended = (mask >> 9 & 3) != 0;  // with or without the counts by kind of address
  return {.transmit_wait = (mask >> 12 & 1) != 0,
          .extended_data = extended,
          .extended_all = extended && (field(class_port_info, IB_CPI_CAPMASK2_F) & 2) != 0};
}

TrafficCounters decode_traffic(Bytes data, CounterCapabilities capabilities) {
  const auto count = [](uint32_t value, uint32_t most) { return Count{value, value == most}; };
  const PortCounters narrow = decode_port_counters(data);
  TrafficCounters counters{.words_sent = count(narrow.words_sent, UINT32_MAX)};
  std::transform(narrow.errors.begin(), narrow.errors.end(), kErrorMaxima.begin(),
                 counters.errors.begin(), count);
  if (capabilities.transmit_wait) {
    counters.transmit_wait = count(field(data, IB_PC_XMT_WAIT_F), UINT32_MAX);
  }
  return counters;
}

void decode_extended_traffic(Bytes data, CounterCapabilities capabilities, TrafficCounters& into) {
  constexpr size_t kEndOfWait = 176;
  const auto count = [&](size_t name) {
    const auto value = field<uint64_t>(data, static_cast<MAD_FIELDS>(name));
    return Count{value, value == UINT64_MAX};
  };
  into.words_sent = count(IB_PC_EXT_XMT_BYTES_F);
  if (!capabilities.extended_all) return;
  if (data.size() < kEndOfWait) {
    throw MadError(MadError::Kind::kMalformed, "the reply is cut short: it lacks error counters");
  }
  static_assert(IB_PC_EXT_ERR_SYM_F + kErrorNames.size() == IB_PC_EXT_XMT_WAIT_F);
  for (size_t i = 0; i < into.errors.size(); ++i) into.errors[i] = count(IB_PC_EXT_ERR_SYM_F + i);
  if (capabilities.transmit_wait) into.transmit_wait = count(IB_PC_EXT_XMT_WAIT_F);
}

// libibmad has no accessors for the key, the MTU and the rate; libibverbs has the structure.
PathRecord decode_path_record(Bytes record) {
  ibv_path_record path{};
  if (record.size() < sizeof path) {
    throw MadError(MadError::Kind::kMalformed,
                   fmt::format("the reply has path records of {} bytes", record.size()));
  }
  std::memcpy(&path, record.data(), sizeof path);
  const unsigned mtu = umad_sa_get_rate_mtu_or_life(path.mtu);
  return {
      .source_lid = field<uint16_t>(record, IB_SA_PR_SLID_F),
      .destination_lid = field<uint16_t>(record, IB_SA_PR_DLID_F),
      .partition_key = be16toh(path.pkey),
      .service_level = field<uint8_t>(record, IB_SA_PR_SL_F),
      .mtu = static_cast<uint16_t>(mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128 << mtu : 0),
      .rate_code = umad_sa_get_rate_mtu_or_life(path.rate),
  };
}

bool may_run_fdr10(uint32_t vendor, uint16_t device) {
  constexpr uint32_t kMellanox = 0x2c9;
  constexpr uint32_t kBull = 0x119f;
  const bool connectx3_or_later = device >= 0x1003 && device <= 0x10ff;
  const bool switchx_or_later = device >= 0xc738;
  return vendor == kBull || (vendor == kMellanox && (connectx3_or_later || switchx_or_later));
}

void decode_fdr10(Bytes extended_port_info, Port& port) {
  const auto has_it = [&](MAD_FIELDS name) { return (field(extended_port_info, name) & 1) != 0; };
  if (has_it(IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F)) port.rate.speed = Speed::kFdr10;
  if (has_it(IB_MLNX_EXT_PORT_LINK_SPEED_SUPPORTED_F)) port.supported.add({0, Speed::kFdr10});
  if (has_it(IB_MLNX_EXT_PORT_LINK_SPEED_ENABLED_F)) port.enabled.add({0, Speed::kFdr10});
}

}  // namespace weft::mgmt
