// Reads the snapshot format, which docs/topo-files.md defines. Members come in any order, and
// unknown ones are ignored.
#include <limits>
#include <map>

#include "mgmt/format.hpp"
#include "mgmt/read/json.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

template <class T>
T json_integer(const JsonRecord& record, std::string_view name) {
  return static_cast<T>(record.number(name, std::numeric_limits<T>::max()));
}

uint64_t json_guid(const JsonRecord& record, std::string_view name) {
  if (!record.has(name)) return 0;
  if (const auto guid = parse_guid(record.text(name))) return *guid;
  record.fail(name, "a GUID such as \"0x0002c90300001234\"");
}

RateSet json_rates(const JsonRecord& record, std::string_view name) {
  if (const auto set = RateSet::parse(record.text(name))) return *set;
  record.fail(name, "widths and speeds such as \"1x 4x SDR DDR\"");
}

template <class Enum>
Enum json_choice(const JsonRecord& record, std::string_view name, Enum first, Enum last) {
  if (!record.has(name)) return first;
  for (auto value = static_cast<int>(first); value <= static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == record.text(name)) return static_cast<Enum>(value);
  }
  record.fail(name, fmt::format("a word such as \"{}\"", name_of(last)));
}

// A port as the file names it: by a node's "id", which may come later.
struct Reference {
  uint64_t id;
  uint8_t number;
  size_t line;
};

std::optional<Reference> json_reference(const JsonRecord& record, const std::string& name) {
  if (!record.has_object(name)) return std::nullopt;
  record.require(name + ".node");
  record.require(name + ".port");
  return Reference{json_integer<uint64_t>(record, name + ".node"),
                   json_integer<uint8_t>(record, name + ".port"), record.line_of(name)};
}

void require_known_version(const JsonRecord& document) {
  if (document.text("format") != "weft-topology") {
    throw ParseError(document.line_of("format"),
                     "this JSON is no snapshot: it lacks \"format\": \"weft-topology\"");
  }
  document.require("version");
  const auto version = json_integer<uint64_t>(document, "version");
  if (version == kSnapshotVersion) return;
  throw ParseError(document.line_of("version"),
                   fmt::format("the snapshot has version {}, and this weft reads version {}",
                               version, kSnapshotVersion));
}

class SnapshotReader {
 public:
  // The version may come last, and explains other errors. So those wait, but for the limits.
  void visit(std::string_view path, const JsonRecord& record) {
    if (path == "nodes") count(nodes_seen_, kMaxNodes, "nodes", record);
    if (path == "gaps") count(gaps_seen_, kMaxPorts, "gaps", record);
    if (path == "nodes.ports") count(ports_seen_, kMaxPorts + kMaxNodes, "port objects", record);
    if (error_) return;
    try {
      if (path == "nodes.ports") read_port(record);
      if (path == "nodes") read_node(record);
      if (path == "gaps") read_gap(record);
    } catch (const ParseError& error) {
      error_ = error;
    }
  }

  Topology finish(const JsonRecord& document) && {
    require_known_version(document);
    if (error_) throw ParseError(*error_);
    if (!document.has_list("nodes") || topology_.nodes.empty()) {
      document.fail("nodes", "a list of one node or more");
    }
    document.has_list("gaps");
    connect_peers();
    for (auto& [where, what] : gaps_) {
      topology_.gaps.push_back({where ? resolve(*where) : PortRef(), std::move(what)});
    }
    if (const auto origin = json_reference(document, "origin")) topology_.origin = resolve(*origin);
    if (document.has("manager_lid")) {
      document.require("origin");
      topology_.manager_lid = json_integer<uint16_t>(document, "manager_lid");
    }
    topology_.counters_read = document.flag("counters_read");
    return std::move(topology_);
  }

 private:
  static void count(size_t& seen, size_t limit, std::string_view what, const JsonRecord& record) {
    if (++seen > limit)
      throw ParseError(record.line(), fmt::format("more than {} {}", limit, what));
  }

  // A node's ports end before the node does.
  void read_port(const JsonRecord& record) {
    record.require("port");
    const PortRef ref{static_cast<NodeId>(topology_.nodes.size()),
                      json_integer<uint8_t>(record, "port")};
    const std::optional<Rate> rate = record.has("rate") ? Rate::parse(record.text("rate")) : Rate();
    if (!rate) record.fail("rate", "between \"1xSDR\" and \"12xXDR\"");
    const Port port{
        .guid = json_guid(record, "guid"),
        .lid = json_integer<uint16_t>(record, "lid"),
        .lmc = static_cast<uint8_t>(record.number("lmc", 7)),
        .rate = *rate,
        .state = json_choice(record, "state", PortState::kUnknown, PortState::kActive),
        .physical =
            json_choice(record, "physical", PhysicalState::kUnknown, PhysicalState::kTesting),
        .runs_manager = record.flag("runs_manager"),
        .supported = json_rates(record, "supported"),
        .enabled = json_rates(record, "enabled"),
    };
    if (!ports_.emplace(ref.number, port).second) record.fail("port", "listed once");
    if (const auto peer = json_reference(record, "peer")) peers_.emplace_back(ref, *peer);
    if (record.has_object("errors")) read_errors(record, ref);
  }

  void read_errors(const JsonRecord& record, PortRef ref) {
    ErrorCounts counts{};
    for (size_t i = 0; i < counts.size(); ++i) {
      counts[i] = json_integer<uint16_t>(record, fmt::format("errors.{}", kErrorNames[i]));
    }
    if (counts != ErrorCounts{}) topology_.errors[ref] = counts;
  }

  void read_node(const JsonRecord& record) {
    for (const char* name : {"id", "type", "guid", "port_count"}) record.require(name);
    record.has_list("ports");
    const auto port_count = json_integer<uint8_t>(record, "port_count");
    const unsigned needed = ports_.empty() ? 1 : std::max<unsigned>(ports_.rbegin()->first, 1);
    if (port_count < needed) record.fail("port_count", fmt::format("at least {}", needed));
    Node node{
        .type = json_choice(record, "type", NodeType::kAdapter, NodeType::kRouter),
        .guid = json_guid(record, "guid"),
        .system_guid = json_guid(record, "system_guid"),
        .vendor = static_cast<uint32_t>(record.number("vendor", 0xffffff)),
        .device = json_integer<uint16_t>(record, "device"),
        .enhanced_port0 = record.flag("enhanced_port0"),
        .description = description_from(record.text("description"), record.line_of("description")),
    };
    const NodeId id = add_node_at(record.line(), topology_, std::move(node), port_count);
    if (!ids_.emplace(json_integer<uint64_t>(record, "id"), id).second) record.fail("id", "unique");
    for (const auto& [number, port] : ports_) topology_.port({id, number}) = port;
    ports_.clear();
  }

  void read_gap(const JsonRecord& record) {
    record.require("what");
    gaps_.emplace_back(json_reference(record, "where"), Text(record.text("what")));
  }

  PortRef resolve(const Reference& reference) const {
    const auto node = ids_.find(reference.id);
    const PortRef ref{node != ids_.end() ? node->second : kNoNode, reference.number};
    if (topology_.has(ref)) return ref;
    throw ParseError(reference.line, fmt::format("the file has no node {} with a port {}",
                                                 reference.id, reference.number));
  }

  void connect_peers() {
    for (const auto& [ref, peer] : peers_) {
      if (ref.number == 0) throw ParseError(peer.line, "port 0 cannot have a cable");
      topology_.port(ref).peer = resolve(peer);
    }
    for (const auto& [ref, peer] : peers_) {
      if (topology_.port(topology_.port(ref).peer).peer == ref) continue;
      throw ParseError(peer.line, fmt::format("port {} of node {} does not lead back here",
                                              peer.number, peer.id));
    }
  }

  Topology topology_;
  std::optional<ParseError> error_;
  size_t nodes_seen_ = 0;
  size_t ports_seen_ = 0;
  size_t gaps_seen_ = 0;
  std::map<uint8_t, Port> ports_;  // of the node being read
  std::map<uint64_t, NodeId> ids_;
  std::vector<std::pair<PortRef, Reference>> peers_;
  std::vector<std::pair<std::optional<Reference>, Text>> gaps_;
};

}  // namespace

Topology read_snapshot(std::string_view content) {
  SnapshotReader reader;
  const JsonRecord document = read_json(
      content,
      [&](std::string_view path, const JsonRecord& record) { reader.visit(path, record); });
  return std::move(reader).finish(document);
}

}  // namespace weft::mgmt
