// ibnetdiscover -p: a line for each port, with the far end if it has a cable.
//
//   CA  1  1 0x0002c90300000001 4x HDR - SW  8  1 0x0002c90400000000 ( 'host00000' - 'leaf00' )
//   SW  8 14 0x0002c90400000000 4x ???                               'leaf00'
//
// It has no node GUIDs, so a node takes that of its first port.
#include <algorithm>
#include <bitset>

#include "mgmt/format.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

constexpr std::string_view kBetweenNames = "' - '";

struct ListedPort {
  NodeType type;
  uint16_t lid;
  uint8_t number;
  uint64_t guid;
};

struct PortRow {
  ListedPort port;
  Rate rate;
  std::string_view names;  // the node's, then for a cable kBetweenNames and the far node's
  size_t line;
  size_t owner = 0;
};

std::optional<NodeType> listed_type(std::string_view word) {
  if (word == "SW") return NodeType::kSwitch;
  if (word == "CA") return NodeType::kAdapter;
  if (word == "RT") return NodeType::kRouter;
  return std::nullopt;
}

ListedPort read_listed_port(Line& line) {
  const std::optional<NodeType> type = listed_type(Line(line).word());
  if (!type) line.fail_expecting("SW, CA or RT");
  line.word();
  return {*type, line.lid(), line.port_number(), line.hexadecimal("a port GUID")};
}

// A name may itself hold kBetweenNames. The far end's line has the two in the other order.
std::string_view near_name(const PortRow& row, const PortRow& other) {
  const std::string_view names = row.names;
  std::optional<std::string_view> found;
  for (size_t at = names.find(kBetweenNames); at != names.npos;
       at = names.find(kBetweenNames, at + 1)) {
    const std::string_view near = names.substr(0, at);
    const std::string_view far = names.substr(at + kBetweenNames.size());
    if (other.names != fmt::format("{}{}{}", far, kBetweenNames, near)) continue;
    if (found) throw ParseError(row.line, "cannot tell where one name ends and the other begins");
    found = near;
  }
  if (found) return *found;
  throw ParseError(row.line, fmt::format("the names differ from those on line {}", other.line));
}

class PortListReader final : public LineReader {
 public:
  void read(Line line) override {
    if (rows_.size() == kMaxPorts) line.fail(fmt::format("more than {} ports", kMaxPorts));
    PortRow row{.port = read_listed_port(line), .line = line.number()};
    const std::string width(line.word());
    row.rate = line.rate(width + std::string(line.word()));
    if (line.accept("-")) {
      const ListedPort far = read_listed_port(line);
      line.expect("(");
      row.names = line.enclosed("'", "'");
      line.expect(")");
      halves_.push_back({{row.port.guid, row.port.number}, {far.guid, far.number}, row.line});
      cabled_rows_.push_back(rows_.size());
    } else {
      row.names = line.enclosed("'", "'");
      row.rate = {};  // what a port without a link reports means nothing
    }
    if (!line.rest().empty()) line.fail_expecting("the end of the line");
    if (row.names.size() > 2 * kMaxDescriptionBytes + kBetweenNames.size()) {
      description_from(row.names, row.line);
    }
    row.owner = owner_of(row, line);
    rows_.push_back(row);
  }

  Topology finish() override {
    const std::vector<size_t> others = pair_halves(halves_);
    std::vector<std::string_view> names;
    for (const PortRow& row : rows_) names.push_back(row.names);
    for (size_t i = 0; i < others.size(); ++i) {
      names[cabled_rows_[i]] = near_name(rows_[cabled_rows_[i]], rows_[cabled_rows_[others[i]]]);
    }
    Topology topology;
    for (size_t i = 0; i < rows_.size(); ++i) add_port(topology, rows_[i], names[i]);
    for (size_t i = 0; i < others.size(); ++i) {
      topology.connect(ref_of(rows_[cabled_rows_[i]]), ref_of(rows_[cabled_rows_[others[i]]]));
    }
    return topology;
  }

 private:
  struct Owner {
    std::bitset<256> listed;
    uint8_t port_count = 0;
  };

  static PortRef ref_of(const PortRow& row) {
    return {static_cast<NodeId>(row.owner), row.port.number};
  }

  // A switch's ports share a GUID. An adapter's follow one another, in their lines and GUIDs.
  size_t owner_of(const PortRow& row, const Line& line) {
    const ListedPort& port = row.port;
    size_t owner = owners_.size();
    if (port.type == NodeType::kSwitch) {
      owner = switches_.try_emplace(port.guid, owner).first->second;
    } else if (!rows_.empty() && is_next_port(rows_.back().port, port)) {
      owner = rows_.back().owner;
    }
    if (owner == kMaxNodes) line.fail(fmt::format("more than {} nodes", kMaxNodes));
    if (owner == owners_.size()) owners_.emplace_back();
    if (owners_[owner].listed[port.number]) {
      line.fail(fmt::format("{} port {} is listed again: does the file hold two scans?",
                            guid_text(port.guid), port.number));
    }
    owners_[owner].listed[port.number] = true;
    owners_[owner].port_count = std::max(owners_[owner].port_count, port.number);
    return owner;
  }

  static bool is_next_port(const ListedPort& above, const ListedPort& port) {
    return above.type == port.type && above.number == port.number + 1 &&
           above.guid == port.guid + 1;
  }

  void add_port(Topology& topology, const PortRow& row, std::string_view name) const {
    const ListedPort& listed = row.port;
    if (row.owner == topology.nodes.size()) {
      add_node_at(row.line, topology,
                  {.type = listed.type, .description = description_from(name, row.line)},
                  owners_[row.owner].port_count);
    }
    Node& node = topology.nodes[row.owner];
    node.guid = listed.guid;
    node.ports[listed.number].rate = row.rate;
    Port& addressed = node.ports[node.is_switch() ? 0 : listed.number];
    addressed.guid = listed.guid;
    addressed.lid = listed.lid;
  }

  std::vector<PortRow> rows_;
  std::vector<HalfCable> halves_;
  std::vector<size_t> cabled_rows_;  // by half
  std::vector<Owner> owners_;        // by node
  std::map<uint64_t, size_t> switches_;
};

}  // namespace

bool is_port_list_line(Line line) { return listed_type(line.word()) && parse_number(line.word()); }

std::unique_ptr<LineReader> port_list_reader() { return std::make_unique<PortListReader>(); }

}  // namespace weft::mgmt
