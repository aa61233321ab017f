// ibnetdiscover's default output: for each node some identifiers, a heading and its cables.
//
//   switchguid=0x2c90400000000(2c90400000000)
//   Switch  14 "S-0002c90400000000"  # "leaf00" enhanced port 0 lid 8 lmc 0
//   [1]  "H-0002c90300000000"[1](2c90300000001)  # "host00000 mlx5_0" lid 1 4xHDR
//
// ibsim loads the same format, and people write it for ibsim with names and little else.
//
//   Hca  2 "NodeA"
//   [1]  "Edge"[1]  w=1
#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "mgmt/format.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

bool starts_with_digit(std::string_view text) {
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

std::optional<NodeType> accept_heading(Line& line) {
  Line ahead = line;
  const std::string_view word = ahead.word();
  if (!starts_with_digit(ahead.rest())) return std::nullopt;
  std::optional<NodeType> type;
  if (word == "Switch") type = NodeType::kSwitch;
  if (word == "Ca" || word == "Hca") type = NodeType::kAdapter;
  if (word == "Rt") type = NodeType::kRouter;
  if (type) line = ahead;
  return type;
}

// ibnetdiscover names a node by its GUID: "S-0002c90400000000". People also write "S-1".
std::optional<uint64_t> guid_in(std::string_view name) {
  constexpr size_t kShortest = 10;
  const bool has_type = name.starts_with("S-") || name.starts_with("H-") || name.starts_with("R-");
  if (!has_type || name.size() < kShortest) return std::nullopt;
  name.remove_prefix(2);
  return parse_guid(name) ? parse_guid(name) : parse_number(name, 16);
}

std::string_view node_name(Line& line) {
  const std::string_view rest = line.rest();
  const size_t end = rest.find('"', 1);
  if (!rest.starts_with('"') || end == rest.npos || end == 1) {
    line.fail_expecting("a node such as \"S-0002c90400001234\" or \"leaf1\"");
  }
  line.expect(rest.substr(0, end + 1));
  return rest.substr(1, end - 1);
}

// The lines with which ibsim changes a topology, or reads more of it from elsewhere.
bool is_directive(Line line) {
  if (line.accept("do ")) return line.rest()[0] >= 'A' && line.rest()[0] <= 'Z';
  if (line.accept("include")) return line.accept("\"");
  return (line.accept("width") || line.accept("speed") || line.accept("extspeed") ||
          line.accept("module")) &&
         line.accept("=");
}

// "w=2 s=4 e=1": PortInfo's masks of the enabled widths, speeds and extended speeds. ibsim runs
// the link at the highest of each, and by default at 4xSDR.
Rate optional_rate_masks(Line& line) {
  static constexpr std::pair<uint64_t, uint8_t> kWidths[] = {
      {1, 1}, {16, 2}, {2, 4}, {4, 8}, {8, 12}};
  static constexpr Speed kSpeeds[] = {Speed::kQdr, Speed::kSdr, Speed::kDdr, Speed::kQdr};
  static constexpr Speed kExtended[] = {Speed::kSdr, Speed::kFdr, Speed::kEdr, Speed::kHdr,
                                        Speed::kNdr};
  Rate rate;
  for (;;) {
    if (line.accept("w=")) {
      const uint64_t mask = line.decimal("a mask of widths", 1, 31);
      for (const auto& [bit, lanes] : kWidths) rate.lanes = (mask & bit) != 0 ? lanes : rate.lanes;
    } else if (line.accept("s=")) {
      const uint64_t mask = line.decimal("a mask of speeds", 0, 7);
      rate.speed = std::max(rate.speed, kSpeeds[std::bit_width(mask)]);
    } else if (line.accept("e=")) {
      const uint64_t mask = line.decimal("a mask of extended speeds", 0, 15);
      rate.speed = std::max(rate.speed, kExtended[std::bit_width(mask)]);
    } else {
      break;
    }
  }
  if (rate == Rate()) return rate;
  return {rate.lanes != 0 ? rate.lanes : uint8_t{4}, std::max(rate.speed, Speed::kSdr)};
}

uint64_t optional_port_guid(Line& line) {
  if (!line.accept("(")) return 0;
  const uint64_t guid = line.hexadecimal("a port GUID");
  line.expect(")");
  return guid;
}

// "[3]", and with -g the number on the chassis: "[3][ext 12]".
uint8_t bracketed_port(Line& line) {
  line.expect("[");
  const uint8_t number = line.port_number();
  line.expect("]");
  if (line.accept("[ext")) {
    line.decimal("an external port number", 0, UINT16_MAX);
    line.expect("]");
  }
  return number;
}

bool accept_comment(Line& line) {
  if (!line.rest().empty()) line.expect("#");
  return !line.rest().empty();
}

class RecordReader final : public LineReader {
 public:
  void read(Line line) override {
    if (line.rest().starts_with('[')) return read_cable(line);
    if (is_directive(line)) {
      line.fail(excerpt(line.rest()) +
                " is an instruction to ibsim: remove it, or scan the running simulator");
    }
    if (const std::optional<NodeType> type = accept_heading(line)) return read_heading(line, *type);
    read_identifier(line);
  }

  Topology finish() override {
    if (identifiers_line_ != 0) {
      throw ParseError(identifiers_line_, "no node follows: is the file cut short?");
    }
    resolve_names();
    const std::vector<size_t> others = pair_halves(halves_);
    for (size_t i = 0; i < halves_.size(); ++i) {
      topology_.connect(halves_[i].port, halves_[others[i]].port);
    }
    for (const auto& [ref, lid] : far_lids_) {
      const PortRef far = topology_.port(ref).peer;
      const PortRef own{far.node, topology_.nodes[far.node].is_switch() ? uint8_t{0} : far.number};
      if (!addressed_.contains(own)) topology_.port(own).lid = lid;
    }
    return std::move(topology_);
  }

 private:
  void read_identifier(Line& line) {
    if (identifiers_line_ == 0) identifiers_line_ = line.number();
    if (line.accept("vendid=")) {
      next_.vendor = static_cast<uint32_t>(line.hexadecimal("a vendor id", 0xffffff));
    } else if (line.accept("devid=")) {
      next_.device = static_cast<uint16_t>(line.hexadecimal("a device id", 0xffff));
    } else if (line.accept("sysimgguid=")) {
      next_.system_guid = line.hexadecimal("a GUID");
    } else {
      const NodeType type = line.rest().starts_with("switch") ? NodeType::kSwitch
                            : line.rest().starts_with("rt")   ? NodeType::kRouter
                                                              : NodeType::kAdapter;
      line.accept(line.rest().substr(0, line.rest().find('=') + 1));
      next_.guid = free_guids_[type] = line.hexadecimal("a GUID");
      next_port_guid_ = optional_port_guid(line);
    }
    accept_comment(line);
  }

  void read_heading(Line& line, NodeType type) {
    const auto port_count = static_cast<uint8_t>(line.decimal("a number of ports", 1, 255));
    const std::string_view name = node_name(line);
    const std::optional<uint64_t> stated = guid_in(name);
    if (stated && next_.guid != 0 && next_.guid != stated) {
      line.fail(fmt::format("the node is {}, but the lines above are for {}", guid_text(*stated),
                            guid_text(next_.guid)));
    }
    next_.type = type;
    next_.guid = stated.value_or(free_guids_[type]);
    free_guids_[type] = next_.guid + 1 + (type == NodeType::kSwitch ? 0 : port_count);
    by_hand_ = !stated;
    if (by_hand_) {
      next_.description = description_from(name, line.number());
      names_.push_back({name, next_.guid, line.number()});
    }
    const NodeId id = add_node_at(line.number(), topology_, std::exchange(next_, {}), port_count);
    Node& node = topology_.nodes[id];
    if (node.is_switch()) node.ports[0].guid = next_port_guid_ != 0 ? next_port_guid_ : node.guid;
    next_port_guid_ = 0;
    identifiers_line_ = 0;
    if (accept_details(line)) read_node_details(line, id);
  }

  // In a file that was written by hand, a comment may be only a comment.
  bool accept_details(Line& line) const {
    if (!accept_comment(line)) return false;
    Line ahead = line;
    return !by_hand_ || ahead.accept("\"") ||
           (ahead.accept("lid") && starts_with_digit(ahead.rest()));
  }

  void read_node_details(Line& line, NodeId id) {
    Node& node = topology_.nodes[id];
    if (!by_hand_ || line.rest().starts_with('"')) {
      node.description = description_from(line.enclosed("\"", "\""), line.number());
    }
    if (!node.is_switch() || line.rest().empty()) return;
    node.enhanced_port0 = line.accept("enhanced");
    if (node.enhanced_port0 || line.accept("base")) {
      line.expect("port");
      line.expect("0");
    }
    if (!line.rest().empty()) read_address(line, {id, 0});
  }

  void read_address(Line& line, PortRef ref) {
    Port& port = topology_.port(ref);
    line.expect("lid");
    port.lid = line.lid();
    if (line.accept("lmc")) port.lmc = line.lmc();
    addressed_.insert(ref);
  }

  void read_cable(Line& line) {
    if (topology_.nodes.empty() || identifiers_line_ != 0) {
      line.fail("a cable without a Switch, Ca or Rt line above it");
    }
    const Node& node = topology_.nodes.back();
    const PortRef ref{static_cast<NodeId>(topology_.nodes.size() - 1), bracketed_port(line)};
    if (!topology_.has(ref)) {
      line.fail(
          fmt::format("port {} of a node with {}", ref.number, counted(node.port_count(), "port")));
    }
    Port& port = topology_.port(ref);
    if (port.peer) line.fail(fmt::format("a second cable on port {}", ref.number));
    port.peer = ref;  // taken; finish() sets the real one
    const uint64_t guid = optional_port_guid(line);
    if (!node.is_switch()) port.guid = guid == 0 && by_hand_ ? node.guid + ref.number : guid;
    const std::string_view far_name = node_name(line);
    const std::optional<uint64_t> far_guid = guid_in(far_name);
    const bool has_port = far_guid || line.rest().starts_with('[');
    halves_.push_back({{node.guid, ref.number},
                       {far_guid.value_or(0), has_port ? bracketed_port(line) : uint8_t{1}},
                       line.number(),
                       ref,
                       far_guid ? std::string_view() : far_name});
    optional_port_guid(line);
    port.rate = optional_rate_masks(line);
    if (accept_details(line)) read_cable_details(line, ref);
  }

  void read_cable_details(Line& line, PortRef ref) {
    const bool has_address = !by_hand_ || line.rest().starts_with("lid");
    if (!topology_.nodes[ref.node].is_switch() && has_address) read_address(line, ref);
    if (!by_hand_ || line.rest().starts_with('"')) line.enclosed("\"", "\"");
    if (!by_hand_) line.expect("lid");
    if (!by_hand_ || line.accept("lid")) far_lids_.emplace_back(ref, line.lid());
    if (!line.rest().empty()) topology_.port(ref).rate = line.rate(line.word());
  }

  void resolve_names() {
    std::map<std::string_view, const Named*> nodes;
    for (const Named& node : names_) {
      const auto [earlier, is_new] = nodes.emplace(node.name, &node);
      if (is_new) continue;
      throw ParseError(node.line, fmt::format("{} is also the name of the node on line {}",
                                              excerpt(node.name), earlier->second->line));
    }
    for (HalfCable& half : halves_) {
      if (half.far_name.empty()) continue;
      const auto node = nodes.find(half.far_name);
      if (node == nodes.end()) {
        throw ParseError(half.line, "the file has no node " + excerpt(half.far_name));
      }
      half.far.first = node->second->guid;
    }
  }

  struct Named {
    std::string_view name;
    uint64_t guid;
    size_t line;
  };

  Topology topology_;
  std::vector<HalfCable> halves_;
  std::vector<Named> names_;
  bool by_hand_ = false;  // whether the latest node has a name in place of a GUID
  // Such nodes get the GUIDs that ibsim gives them, so that the file matches a scan of it.
  std::map<NodeType, uint64_t> free_guids_{{NodeType::kAdapter, 0x100000},
                                           {NodeType::kSwitch, 0x200000}};
  // A port whose own line has no LID takes the one from its cable's far end.
  std::set<PortRef> addressed_;
  std::vector<std::pair<PortRef, uint16_t>> far_lids_;
  // From the identifiers, for the heading that follows them.
  Node next_;
  uint64_t next_port_guid_ = 0;
  size_t identifiers_line_ = 0;
};

}  // namespace

bool is_record_line(Line line) {
  static constexpr std::string_view kIdentifiers[] = {
      "vendid=", "devid=", "sysimgguid=", "switchguid=", "caguid=", "hcaguids=", "rtguid="};
  if (line.accept("[")) return starts_with_digit(line.rest());
  return accept_heading(line) || is_directive(line) ||
         std::any_of(std::begin(kIdentifiers), std::end(kIdentifiers),
                     [&](std::string_view key) { return line.rest().starts_with(key); });
}

std::unique_ptr<LineReader> record_reader() { return std::make_unique<RecordReader>(); }

}  // namespace weft::mgmt
