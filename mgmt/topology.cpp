#include <algorithm>
#include <bit>
#include <weft/mgmt/topology.hpp>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

struct SpeedFacts {
  std::string_view name;
  uint32_t lane_megabits;
};

constexpr SpeedFacts kSpeeds[] = {
    {"???", 0},     {"SDR", 2000},  {"DDR", 4000},  {"QDR", 8000},   {"FDR10", 10000},
    {"FDR", 13636}, {"EDR", 25000}, {"HDR", 50000}, {"NDR", 100000}, {"XDR", 200000},
};

std::string width_text(uint8_t lanes) { return lanes == 0 ? "??" : fmt::format("{}x", lanes); }

bool is_host_name(std::string_view word) {
  const auto alphanumeric = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  const auto allowed = [&](char c) { return alphanumeric(c) || c == '-' || c == '_' || c == '.'; };
  return !word.empty() && alphanumeric(word[0]) && std::all_of(word.begin(), word.end(), allowed);
}

// A number is always a LID or a GUID, so that no host can answer to another's by its description.
bool answers_to(const Node& node, const Port& port, std::string_view name) {
  if (const auto lid = parse_number(name)) {
    return port.lid != 0 && *lid >= port.lid && *lid - port.lid < (1U << port.lmc);
  }
  if (const auto guid = parse_guid(name)) {  // a node's GUID may also be that of one of its ports
    const auto has_it = [&](const Port& each) { return each.guid == *guid; };
    return has_it(port) ||
           (node.guid == *guid && std::none_of(node.ports.begin(), node.ports.end(), has_it));
  }
  return !name.empty() && (node.description.str() == name || node.host_name() == name);
}

}  // namespace

std::string_view name_of(NodeType type) {
  static constexpr std::string_view kNames[] = {"adapter", "switch", "router"};
  return kNames[static_cast<size_t>(type) - 1];
}

std::string_view name_of(PortState state) {
  static constexpr std::string_view kNames[] = {"unknown", "down", "initializing", "armed",
                                                "active"};
  return kNames[static_cast<size_t>(state)];
}

std::string_view name_of(PhysicalState state) {
  static constexpr std::string_view kNames[] = {"unknown",  "sleeping", "polling",    "disabled",
                                                "training", "up",       "recovering", "testing"};
  return kNames[static_cast<size_t>(state)];
}

std::optional<Rate> Rate::parse(std::string_view text) {
  static constexpr std::pair<std::string_view, uint8_t> kWidths[] = {
      {"4x", 4}, {"1x", 1}, {"2x", 2}, {"8x", 8}, {"12x", 12}, {"??", 0}};
  for (const auto& [width, count] : kWidths) {
    if (!text.starts_with(width)) continue;
    for (size_t i = 0; i < std::size(kSpeeds); ++i) {
      if (text.substr(width.size()) == kSpeeds[i].name) return Rate{count, static_cast<Speed>(i)};
    }
  }
  return std::nullopt;
}

std::string Rate::str() const {
  return width_text(lanes).append(kSpeeds[static_cast<size_t>(speed)].name);
}

uint32_t Rate::megabits() const noexcept {
  return lanes * kSpeeds[static_cast<size_t>(speed)].lane_megabits;
}

std::optional<RateSet> RateSet::parse(std::string_view text) {
  RateSet set;
  while (!text.empty()) {
    const std::string word(text.substr(0, text.find(' ')));
    const std::optional<Rate> half = Rate::parse(word.ends_with('x') ? word + "???" : "??" + word);
    if (!half) return std::nullopt;
    set.add(*half);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return set;
}

std::string RateSet::str() const {
  std::string words;
  for (uint8_t lanes = 1; lanes <= best().lanes; ++lanes) {
    if ((lanes_ >> lanes & 1) != 0) append_item(words, width_text(lanes), " ");
  }
  for (size_t speed = 1; speed < std::size(kSpeeds); ++speed) {
    if ((speeds_ >> speed & 1) != 0) append_item(words, kSpeeds[speed].name, " ");
  }
  return words;
}

void RateSet::add(Rate rate) noexcept {
  if (rate.lanes != 0) lanes_ |= 1 << rate.lanes;
  if (rate.speed != Speed::kUnknown) speeds_ |= 1 << static_cast<int>(rate.speed);
}

bool RateSet::has(Rate rate) const noexcept {
  return (lanes_ >> rate.lanes & speeds_ >> static_cast<int>(rate.speed) & 1) != 0;
}

Rate RateSet::best(uint8_t max_lanes) const noexcept {
  const auto highest = [](unsigned bits) { return std::bit_width(bits >> 1); };
  return {static_cast<uint8_t>(highest(lanes_ & ((2U << max_lanes) - 1))),
          static_cast<Speed>(highest(speeds_))};
}

RateSet RateSet::operator&(RateSet other) const noexcept {
  other.lanes_ &= lanes_;
  other.speeds_ &= speeds_;
  return other;
}

// An adapter whose host has set nothing gives its maker's name, or "localhost".
std::string_view Node::host_name() const {
  const std::string_view text = description.str();
  const std::string_view word = text.substr(0, text.find(' '));
  const bool unset = text.find("Mellanox Technologies") != text.npos ||
                     word.substr(0, word.find('.')) == "localhost";
  return type == NodeType::kAdapter && !unset && is_host_name(word) ? word : std::string_view();
}

NodeId Topology::add_node(Node node, uint8_t port_count) {
  if (nodes.size() == kMaxNodes) throw Error(fmt::format("more than {} nodes", kMaxNodes));
  if (total_ports_ + port_count > kMaxPorts) {
    throw Error(fmt::format("more than {} ports", kMaxPorts));
  }
  total_ports_ += port_count;
  node.ports.resize(port_count + 1);
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size() - 1);
}

void Topology::connect(PortRef a, PortRef b) {
  port(a).peer = b;
  port(b).peer = a;
}

bool Topology::has(PortRef ref) const noexcept {
  return ref.node < nodes.size() && ref.number < nodes[ref.node].ports.size();
}

const Port& Topology::addressed(PortRef ref) const {
  return nodes[ref.node].is_switch() ? port({ref.node, 0}) : port(ref);
}

Rate Topology::rate(PortRef ref) const {
  const Port& near = port(ref);
  if (!near.peer) return near.rate;
  const Rate far = port(near.peer).rate;
  const bool far_is_lower = far.known() && far.megabits() < near.rate.megabits();
  return !near.rate.known() || far_is_lower ? far : near.rate;
}

std::vector<Cable> Topology::cables() const {
  const auto rank = [&](PortRef ref) { return std::pair(!nodes[ref.node].is_switch(), ref); };
  std::vector<Cable> result;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (size_t number = 1; number < nodes[id].ports.size(); ++number) {
      const PortRef near{id, static_cast<uint8_t>(number)};
      const PortRef far = port(near).peer;
      if (far && !(rank(far) < rank(near))) result.push_back({near, far, rate(near)});
    }
  }
  return result;
}

std::vector<PortRef> Topology::find_all(std::string_view name) const {
  std::vector<PortRef> matches;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    for (size_t number = 0; number < node.ports.size(); ++number) {
      const bool usable = node.is_switch() ? number == 0 : node.ports[number].guid != 0;
      if (usable && answers_to(node, node.ports[number], name)) {
        matches.push_back({id, static_cast<uint8_t>(number)});
      }
    }
  }
  return matches;
}

PortRef Topology::find(std::string_view name) const {
  constexpr size_t kListed = 16;
  const std::vector<PortRef> matches = find_all(name);
  if (matches.size() == 1) return matches[0];
  const std::string wanted = Text(name).quoted();
  if (matches.empty()) throw Error(fmt::format("no port has the name, LID or GUID {}", wanted));
  std::string list;
  for (size_t i = 0; i < std::min(matches.size(), kListed); ++i) {
    append_item(list, fmt::format("{} LID {}", label(matches[i]), port(matches[i]).lid));
  }
  throw Error(fmt::format("{} fits {} ports; give the description or LID of one: {}{}", wanted,
                          matches.size(), list, matches.size() > kListed ? ", ..." : ""));
}

std::string Topology::label(NodeId node) const {
  return fmt::format("{} ({})", nodes[node].description.quoted(), guid_text(nodes[node].guid));
}

std::string Topology::label(PortRef ref) const {
  if (ref.number == 0) return label(ref.node);
  return fmt::format("{} port {}", label(ref.node), ref.number);
}

std::string Topology::label(const Cable& cable) const {
  return fmt::format("{} to {}", label(cable.a), label(cable.b));
}

std::string Topology::label(const Gap& gap) const {
  return gap.where ? fmt::format("{}: {}", label(gap.where), gap.what.str()) : gap.what.str();
}

}  // namespace weft::mgmt
