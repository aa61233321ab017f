// iblinkinfo: a heading for each node, and a line for each port. With -l there are no headings, and
// each line has the GUIDs and names of both ends. These lines are folded:
//
//   Switch: 0x0002c90400000005 leaf01:
//              6    1[  ] ==( 1X      25.78125 Gbps Active/  LinkUp)==>
//                                 4    1[  ] "host00002 mlx5_0" (Could be 4X )
//   CA: host00002 mlx5_0:
//         0x0002c90300000007      4    1[  ] ==( 1X      25.78125 Gbps Active/  LinkUp)==>
//                                 6    1[  ] "leaf01" (Could be 4X )
//
// It has no node GUIDs, so a node takes that of its first port.
#include <algorithm>

#include "mgmt/format.hpp"
#include "mgmt/read/link_state.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

constexpr std::string_view kBeforeState = "] ==(";

std::optional<NodeType> heading_type(Line& line) {
  if (!line.rest().ends_with(':')) return std::nullopt;
  if (line.accept("CA:")) return NodeType::kAdapter;
  if (line.accept("Router:")) return NodeType::kRouter;
  if (line.accept("Switch:")) return NodeType::kSwitch;
  return std::nullopt;
}

struct LinkEnd {
  uint64_t guid = 0;  // of the far end, only with -l
  uint16_t lid = 0;
  uint8_t number = 0;
  std::string_view name;
};

// "6 1[  ]". The brackets may hold the port's number on a chassis.
void read_lid_and_port(Line& line, LinkEnd& end) {
  end.lid = line.lid();
  end.number = line.port_number();
  line.expect("[");
  line.until("]");
}

class LinkListReader final : public LineReader {
 public:
  void read(Line line) override {
    if (const std::optional<NodeType> type = heading_type(line)) return read_heading(*type, line);
    if (++port_count_ > kMaxPorts) line.fail(fmt::format("more than {} ports", kMaxPorts));
    const size_t state = line.rest().find(kBeforeState);
    Line start(line.rest().substr(0, state + 1), line.number());
    LinkEnd near;
    if (start.rest().starts_with("0x")) near.guid = start.hexadecimal("a port GUID");
    const bool whole_lines = start.rest().starts_with('"');
    require_form(whole_lines, line);
    if (whole_lines) near.name = Line(start.enclosed("\"", "\""), 0).rest();
    read_lid_and_port(start, near);
    const size_t owner = whole_lines ? owner_by_guid(near, line) : owner_by_heading(near, line);
    line.until(kBeforeState);
    Port port = read_link_state(line);
    port.guid = near.guid;
    port.lid = near.lid;
    read_far_end(line, near, {static_cast<NodeId>(owner), near.number}, port);
    if (!nodes_[owner].ports.emplace(near.number, port).second) {
      line.fail(fmt::format("port {} is listed again: does the file hold two scans?", near.number));
    }
  }

  Topology finish() override {
    const std::vector<size_t> others = pair_halves(halves_);
    Topology topology;
    for (const Listed& listed : nodes_) add_listed(topology, listed);
    if (halves_.empty()) {
      throw ParseError(nodes_[0].line, "no port has a link: was iblinkinfo given --down?");
    }
    for (size_t i = 0; i < others.size(); ++i) {
      topology.connect(halves_[i].port, halves_[others[i]].port);
    }
    for (const PortRef ref : unfollowed_) {
      topology.gaps.push_back({ref, Text("iblinkinfo did not reach the node beyond")});
    }
    return topology;
  }

 private:
  struct Listed {
    NodeType type;
    uint64_t guid;
    std::string_view name;
    size_t line;
    std::map<uint8_t, Port> ports;
  };

  void require_form(bool whole_lines, const Line& line) {
    if (whole_lines_.value_or(whole_lines) != whole_lines) {
      line.fail("the file mixes iblinkinfo's default and -l output");
    }
    whole_lines_ = whole_lines;
  }

  size_t list_node(NodeType type, uint64_t guid, std::string_view name, const Line& line) {
    if (nodes_.size() == kMaxNodes) line.fail(fmt::format("more than {} nodes", kMaxNodes));
    nodes_.push_back({type, guid, name, line.number()});
    return nodes_.size() - 1;
  }

  void read_heading(NodeType type, Line& line) {
    require_form(false, line);
    const uint64_t guid = type == NodeType::kSwitch ? line.hexadecimal("a GUID") : 0;
    list_node(type, guid, line.rest().substr(0, line.rest().size() - 1), line);
  }

  size_t owner_by_heading(LinkEnd& near, const Line& line) {
    if (nodes_.empty()) line.fail("no heading names this port's node: is the file cut short?");
    Listed& node = nodes_.back();
    if ((node.type == NodeType::kSwitch) != (near.guid == 0)) {
      line.fail(fmt::format("the port does not fit the heading on line {}", node.line));
    }
    if (node.guid == 0) node.guid = near.guid;
    near.name = node.name;
    return nodes_.size() - 1;
  }

  // Only a switch's ports share a GUID. An adapter's have GUIDs that follow one another.
  size_t owner_by_guid(const LinkEnd& near, const Line& line) {
    if (const auto same = by_guid_.find(near.guid); same != by_guid_.end()) {
      nodes_[same->second].type = NodeType::kSwitch;
      return same->second;
    }
    const auto previous = by_guid_.find(near.guid - 1);
    const bool is_next_port = previous != by_guid_.end() && near.number > 1 &&
                              nodes_[previous->second].type != NodeType::kSwitch &&
                              nodes_[previous->second].name == near.name &&
                              nodes_[previous->second].ports.contains(near.number - 1);
    return by_guid_[near.guid] = is_next_port
                                     ? previous->second
                                     : list_node(NodeType::kAdapter, near.guid, near.name, line);
  }

  void read_far_end(Line& line, const LinkEnd& near, PortRef ref, Port& port) {
    if (line.accept("\"Port not available\"")) return unfollowed_.push_back(ref);
    if (line.accept("[")) return;  // there is no link
    LinkEnd far;
    if (whole_lines_ == true) far.guid = line.hexadecimal("a port GUID");
    read_lid_and_port(line, far);
    far.name = line.enclosed("\"", "\"");
    port.supported = read_could_be(line, port.rate);
    halves_.push_back({key_of(near), key_of(far), line.number(), ref, far.name});
    if (near.lid != 0 || far.lid != 0 || whole_lines_ == true) return;
    const auto [other, is_new] =
        without_lids_.try_emplace({halves_.back().near, halves_.back().far}, line.number());
    if (is_new) return;
    line.fail(fmt::format(
        "without LIDs, this cable is just like that on line {}: use iblinkinfo -l", other->second));
  }

  // Without -l, only its LID and name say which node a far end is.
  HalfCable::End key_of(const LinkEnd& end) {
    if (whole_lines_ == true) return {end.guid, end.number};
    const std::pair key(end.lid, Line(end.name, 0).rest());
    return {keys_.try_emplace(key, keys_.size()).first->second, end.number};
  }

  static void add_listed(Topology& topology, const Listed& listed) {
    if (listed.ports.empty()) {
      throw ParseError(listed.line, "the node has no ports: is the file cut short?");
    }
    const NodeId id = add_node_at(listed.line, topology,
                                  {.type = listed.type,
                                   .guid = listed.guid,
                                   .description = description_from(listed.name, listed.line)},
                                  listed.ports.rbegin()->first);
    Node& node = topology.nodes[id];
    for (const auto& [number, port] : listed.ports) node.ports[number] = port;
    if (!node.is_switch()) return;
    node.ports[0] = {.guid = node.guid, .lid = node.ports.back().lid};
    for (unsigned number = 1; number <= node.port_count(); ++number) {
      node.ports[number].guid = node.ports[number].lid = 0;
      const PortRef ref{id, static_cast<uint8_t>(number)};
      if (listed.ports.contains(ref.number)) continue;
      topology.gaps.push_back({ref, Text("iblinkinfo does not list the port")});
    }
  }

  std::optional<bool> whole_lines_;  // whether it is the output of -l
  size_t port_count_ = 0;
  std::vector<Listed> nodes_;
  std::vector<HalfCable> halves_;
  std::vector<PortRef> unfollowed_;
  std::map<uint64_t, size_t> by_guid_;
  std::map<std::pair<uint16_t, std::string_view>, uint64_t> keys_;
  std::map<std::pair<HalfCable::End, HalfCable::End>, size_t> without_lids_;  // to their lines
};

}  // namespace

bool is_link_list_line(Line line) {
  const std::string_view text = line.rest();
  return heading_type(line) ||
         (text.find_first_of("0123456789") == 0 && text.find(kBeforeState) != text.npos);
}

std::unique_ptr<LineReader> link_list_reader() { return std::make_unique<LinkListReader>(); }

}  // namespace weft::mgmt
