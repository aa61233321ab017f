// ibnetdiscover's default output: for each node some identifiers, a heading and its cables.
//
//   switchguid=0x2c90400000000(2c90400000000)
//   Switch  14 "S-0002c90400000000"  # "leaf00" enhanced port 0 lid 8 lmc 0
//   [1]  "H-0002c90300000000"[1](2c90300000001)  # "host00000 mlx5_0" lid 1 4xHDR
#include <algorithm>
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
  if (word == "Ca") type = NodeType::kAdapter;
  if (word == "Rt") type = NodeType::kRouter;
  if (type) line = ahead;
  return type;
}

// "S-0002c90400000000"
uint64_t node_name(Line& line) {
  if (!line.accept("\"S-") && !line.accept("\"H-") && !line.accept("\"R-")) {
    line.fail_expecting("a node such as \"S-0002c90400001234\"");
  }
  const uint64_t guid = line.hexadecimal("a GUID");
  line.expect("\"");
  return guid;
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

void read_address(Line& line, Port& port) {
  line.expect("lid");
  port.lid = line.lid();
  line.expect("lmc");
  port.lmc = line.lmc();
}

class RecordReader final : public LineReader {
 public:
  void read(Line line) override {
    if (line.rest().starts_with('[')) return read_cable(line);
    if (const std::optional<NodeType> type = accept_heading(line)) return read_heading(line, *type);
    read_identifier(line);
  }

  Topology finish() override {
    if (identifiers_line_ != 0) {
      throw ParseError(identifiers_line_, "no node follows: is the file cut short?");
    }
    const std::vector<size_t> others = pair_halves(halves_);
    for (size_t i = 0; i < halves_.size(); ++i) {
      topology_.connect(halves_[i].port, halves_[others[i]].port);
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
      line.accept(line.rest().substr(0, line.rest().find('=') + 1));
      next_.guid = line.hexadecimal("a GUID");
      next_port_guid_ = optional_port_guid(line);
    }
    accept_comment(line);
  }

  void read_heading(Line& line, NodeType type) {
    const auto port_count = static_cast<uint8_t>(line.decimal("a number of ports", 1, 255));
    const uint64_t guid = node_name(line);
    if (next_.guid != 0 && next_.guid != guid) {
      line.fail(fmt::format("the node is {}, but the lines above are for {}", guid_text(guid),
                            guid_text(next_.guid)));
    }
    next_.type = type;
    next_.guid = guid;
    Port own{.guid = next_port_guid_ != 0 ? next_port_guid_ : guid};
    if (accept_comment(line)) {
      next_.description = description_from(line.enclosed("\"", "\""), line.number());
      if (next_.is_switch()) {
        next_.enhanced_port0 = line.accept("enhanced");
        if (!next_.enhanced_port0) line.expect("base");
        line.expect("port");
        line.expect("0");
        read_address(line, own);
      }
    }
    const NodeId id = add_node_at(line.number(), topology_, std::exchange(next_, {}), port_count);
    if (type == NodeType::kSwitch) topology_.port({id, 0}) = own;
    next_port_guid_ = 0;
    identifiers_line_ = 0;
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
    if (const uint64_t guid = optional_port_guid(line); !node.is_switch()) port.guid = guid;
    const uint64_t far_guid = node_name(line);
    halves_.push_back(
        {{node.guid, ref.number}, {far_guid, bracketed_port(line)}, line.number(), ref});
    optional_port_guid(line);
    if (!accept_comment(line)) return;
    if (!node.is_switch()) read_address(line, port);
    line.enclosed("\"", "\"");
    line.expect("lid");
    line.lid();
    if (!line.rest().empty()) port.rate = line.rate(line.word());
  }

  Topology topology_;
  std::vector<HalfCable> halves_;
  // From the identifiers, for the heading that follows them.
  Node next_;
  uint64_t next_port_guid_ = 0;
  size_t identifiers_line_ = 0;
};

}  // namespace

bool is_record_line(Line line) {
  static constexpr std::string_view kIdentifiers[] = {
      "vendid=", "devid=", "sysimgguid=", "switchguid=", "caguid=", "rtguid="};
  if (line.accept("[")) return starts_with_digit(line.rest());
  return accept_heading(line) ||
         std::any_of(std::begin(kIdentifiers), std::end(kIdentifiers),
                     [&](std::string_view key) { return line.rest().starts_with(key); });
}

std::unique_ptr<LineReader> record_reader() { return std::make_unique<RecordReader>(); }

}  // namespace weft::mgmt
