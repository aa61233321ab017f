// What nodes and ports say of themselves.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::mgmt {

inline constexpr uint16_t kMaxUnicastLid = 0xbfff;

// These three have the values of the wire.
enum class NodeType : uint8_t { kAdapter = 1, kSwitch, kRouter };
enum class PortState : uint8_t { kUnknown, kDown, kInitializing, kArmed, kActive };
enum class PhysicalState : uint8_t {
  kUnknown,
  kSleeping,
  kPolling,
  kDisabled,
  kTraining,
  kUp,
  kRecovering,
  kTesting,
};

enum class Speed : uint8_t { kUnknown, kSdr, kDdr, kQdr, kFdr10, kFdr, kEdr, kHdr, kNdr, kXdr };

// The names in snapshots and messages.
std::string_view name_of(NodeType type);
std::string_view name_of(PortState state);
std::string_view name_of(PhysicalState state);

struct Rate {
  uint8_t lanes = 0;  // zero if unknown
  Speed speed = Speed::kUnknown;

  // As ibnetdiscover writes it: "4xHDR", with "??" and "???" for what is unknown.
  static std::optional<Rate> parse(std::string_view text);
  std::string str() const;

  // The data rate, without the line code. Zero if unknown.
  uint32_t megabits() const noexcept;
  bool known() const noexcept { return megabits() != 0; }

  bool operator==(const Rate&) const = default;
};

// The widths and speeds that a port supports, or that it has enabled. Empty if unknown.
class RateSet {
 public:
  // Words with a space between them: "1x 4x SDR DDR".
  static std::optional<RateSet> parse(std::string_view text);
  std::string str() const;

  // Takes the halves of `rate` that are known.
  void add(Rate rate) noexcept;
  bool has(Rate rate) const noexcept;
  // The most lanes up to `max_lanes`, with the highest speed.
  Rate best(uint8_t max_lanes = 12) const noexcept;

  RateSet operator&(RateSet other) const noexcept;
  bool operator==(const RateSet&) const = default;

 private:
  uint16_t lanes_ = 0;  // bit N stands for N lanes
  uint16_t speeds_ = 0;
};

struct NodeInfo {
  NodeType type = NodeType::kAdapter;
  uint8_t port_count = 0;
  uint8_t arrival_port = 0;  // where the request came in; at most port_count
  uint64_t guid = 0;
  uint64_t port_guid = 0;
  uint64_t system_guid = 0;
  uint32_t vendor = 0;
  uint16_t device = 0;
};

// A switch states its capabilities, LID and subnet manager on port 0, for all its ports.
struct Capabilities {
  bool runs_manager = false;
  bool extended_speeds = false;    // FDR to NDR
  bool extended_speeds_2 = false;  // XDR
};

struct PortInfo {
  uint16_t lid = 0;
  uint8_t lmc = 0;  // the port has 2^lmc LIDs
  uint16_t manager_lid = 0;
  PortState state = PortState::kUnknown;
  PhysicalState physical = PhysicalState::kUnknown;
  Rate rate;  // FDR10 reads as QDR: only a vendor's attribute tells them apart
  Capabilities capabilities;
  RateSet supported = {};  // these two lack FDR10, for the same reason
  RateSet enabled = {};
};

struct SwitchInfo {
  uint16_t table_capacity = 0;
  uint16_t highest_lid = 0;  // in the linear forwarding table
  bool enhanced_port0 = false;
};

inline constexpr std::array<std::string_view, 12> kErrorNames = {
    "symbol_errors",
    "link_recoveries",
    "link_downed",
    "receive_errors",
    "remote_physical_errors",
    "switch_relay_errors",
    "transmit_discards",
    "transmit_constraint_errors",
    "receive_constraint_errors",
    "link_integrity_errors",
    "buffer_overruns",
    "vl15_dropped",
};
inline constexpr size_t kLinkDowned = 2;

// In the order of kErrorNames. Each counts from its last reset, and stops at its maximum.
using ErrorCounts = std::array<uint16_t, kErrorNames.size()>;

inline constexpr ErrorCounts kErrorMaxima = {65535, 255, 255, 65535, 65535, 65535,
                                             65535, 255, 255, 15,    15,    65535};

struct PortCounters {
  ErrorCounts errors{};
  uint32_t words_sent = 0;  // of four bytes
  uint32_t words_received = 0;
  uint32_t packets_sent = 0;
  uint32_t packets_received = 0;
};

// What a node's performance agent offers beyond the first form of PortCounters.
struct CounterCapabilities {
  bool transmit_wait = false;
  bool extended_data = false;  // data counters of 64 bits
  bool extended_all = false;   // also the errors and the wait
};

struct Count {
  uint64_t value = 0;
  bool stuck = false;  // at its maximum, so it counts no more until it is reset

  bool operator==(const Count&) const = default;
};

// Each from the widest counter that the port has.
struct TrafficCounters {
  std::array<Count, kErrorNames.size()> errors{};
  Count words_sent;                    // of four bytes
  std::optional<Count> transmit_wait;  // ticks in which the port had data, and could send none
};

struct PathRecord {
  uint16_t source_lid = 0;
  uint16_t destination_lid = 0;
  uint16_t partition_key = 0;
  uint8_t service_level = 0;
  uint16_t mtu = 0;       // in bytes; zero if the code is unknown
  uint8_t rate_code = 0;  // an ibv_rate
};

}  // namespace weft::mgmt
