// The summary, ibnetdiscover's format and Graphviz's.
#include <algorithm>

#include "mgmt/analysis/levels.hpp"
#include "mgmt/read/readers.hpp"
#include "mgmt/write/print.hpp"

namespace weft::mgmt {
namespace {

struct TypeWords {
  char letter;
  std::string_view heading;
  std::string_view key;
};

TypeWords words_for(const Node& node) {
  static constexpr TypeWords kWords[] = {
      {'H', "Ca", "ca"}, {'S', "Switch", "switch"}, {'R', "Rt", "rt"}};
  return kWords[static_cast<size_t>(node.type) - 1];
}

// The format has no escapes, and most readers stop at the first quote.
std::string without_quotes(const Node& node) {
  std::string text = node.description.str();
  std::replace(text.begin(), text.end(), '"', '\'');
  return text;
}

void put_cable_line(std::ostream& out, const Topology& topology, PortRef ref) {
  const Port& port = topology.port(ref);
  const Node& far = topology.nodes[port.peer.node];
  const bool on_switch = topology.nodes[ref.node].is_switch();
  put(out, "[{}]", ref.number);
  if (!on_switch) put(out, "({:x}) ", port.guid);
  put(out, "\t\"{}-{:016x}\"[{}]", words_for(far).letter, far.guid, port.peer.number);
  if (!far.is_switch()) put(out, "{}({:x}) ", on_switch ? "" : " ", topology.port(port.peer).guid);
  out << "\t\t# ";
  if (!on_switch) put(out, "lid {} lmc {} ", port.lid, port.lmc);
  put(out, "\"{}\" lid {} {}\n", without_quotes(far), topology.addressed(port.peer).lid,
      topology.rate(ref).str());
}

void put_record(std::ostream& out, const Topology& topology, NodeId id) {
  const Node& node = topology.nodes[id];
  const TypeWords words = words_for(node);
  const Port& own = node.ports[0];
  put(out, "\nvendid={:#x}\ndevid={:#x}\n", node.vendor, node.device);
  if (node.system_guid != 0) put(out, "sysimgguid={:#x}\n", node.system_guid);
  put(out, "{}guid={:#x}", words.key, node.guid);
  if (node.is_switch()) put(out, "({:x})", own.guid);
  put(out, "\n{}\t{} \"{}-{:016x}\"\t\t# \"{}\"", words.heading, node.port_count(), words.letter,
      node.guid, without_quotes(node));
  if (node.is_switch()) {
    put(out, " {} port 0 lid {} lmc {}", node.enhanced_port0 ? "enhanced" : "base", own.lid,
        own.lmc);
  }
  out << '\n';
  for (unsigned number = 1; number <= node.port_count(); ++number) {
    if (node.ports[number].peer) put_cable_line(out, topology, {id, static_cast<uint8_t>(number)});
  }
}

void put_levels(std::ostream& out, const Topology& topology) {
  struct Row {
    size_t switches = 0;
    size_t hosts = 0;
    size_t empty_ports = 0;
  };
  const Levels levels(topology);
  std::map<unsigned, Row, std::greater<>> rows;
  for (const NodeId id : levels.switches) {
    Row& row = rows[levels.level[id]];
    ++row.switches;
    for (unsigned number = 1; number <= topology.nodes[id].port_count(); ++number) {
      const PortRef peer = topology.nodes[id].ports[number].peer;
      if (!peer) ++row.empty_ports;
      if (peer && !topology.nodes[peer.node].is_switch()) ++row.hosts;
    }
  }
  for (const auto& [level, row] : rows) {
    put(out, "{:<16}{}, with {} and {}\n", fmt::format("Level {}:", level + 1),
        counted(row.switches, "switch"), counted(row.hosts, "adapter port"),
        counted(row.empty_ports,
                topology.gaps.empty() ? "empty port" : "empty or unexplored port"));
  }
}

std::string manager_text(const Topology& topology) {
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    for (const Port& port : topology.nodes[id].ports) {
      if (!port.runs_manager || port.lid != topology.manager_lid) continue;
      return fmt::format("{}, LID {}", topology.label(id), port.lid);
    }
  }
  if (topology.gaps.empty() || topology.manager_lid == 0) return "none";
  return fmt::format("not found at LID {}", *topology.manager_lid);
}

std::string graphviz_string(std::string_view text) { return Text(with_entities(text)).quoted(); }

}  // namespace

std::string headline(const Topology& topology) {
  std::string text;
  for (const NodeType type : {NodeType::kSwitch, NodeType::kAdapter, NodeType::kRouter}) {
    const size_t count = std::count_if(topology.nodes.begin(), topology.nodes.end(),
                                       [&](const Node& node) { return node.type == type; });
    if (count != 0 || type != NodeType::kRouter) append_item(text, counted(count, name_of(type)));
  }
  RateCounts rates;
  for (const Cable& cable : topology.cables()) rates.add(cable.rate);
  return text + ", " + rates.str();
}

void put_gap_comments(std::ostream& out, const Topology& topology) {
  // Slurm joins the next line to one that ends in a backslash, hence the full stop.
  for (const Gap& gap : topology.gaps) {
    const std::string text = topology.label(gap);
    put(out, "{} {}{}\n", kGapComment, text, text.ends_with('.') ? "" : ".");
  }
}

std::map<PortRef, const Finding*> marked_ports(const Topology& topology,
                                               const std::vector<Finding>& findings) {
  std::map<PortRef, const Finding*> marks;
  for (const Finding& finding : findings) {
    if (!finding.where) continue;
    marks.emplace(finding.where, &finding);
    if (const PortRef peer = topology.port(finding.where).peer) marks.emplace(peer, &finding);
    for (const PortRef ref : finding.also) marks.emplace(ref, &finding);
  }
  return marks;
}

void write_summary(std::ostream& out, const Topology& topology) {
  put(out, "{}\n", headline(topology));
  put_levels(out, topology);
  if (topology.origin) put(out, "Scanned from:   {}\n", topology.label(topology.origin));
  if (topology.manager_lid) put(out, "Subnet manager: {}\n", manager_text(topology));
  if (topology.counters_read) {
    put(out, "Error counters: not zero on {}\n", counted(topology.errors.size(), "port"));
  }
  if (!topology.gaps.empty())
    put(out, "Incomplete:     {}\n", counted(topology.gaps.size(), "gap"));
}

// The origin comes first, because ibsim attaches its clients to the first node.
void write_ibnetdiscover(std::ostream& out, const Topology& topology) {
  out << "#\n# Topology file: generated by weft topo\n#\n";
  put_gap_comments(out, topology);
  if (const PortRef origin = topology.origin) {
    put(out, "# Initiated from node {:016x} port {:016x}\n", topology.nodes[origin.node].guid,
        topology.addressed(origin).guid);
    put_record(out, topology, origin.node);
  }
  for (const NodeType type : {NodeType::kSwitch, NodeType::kAdapter, NodeType::kRouter}) {
    for (NodeId id = 0; id < topology.nodes.size(); ++id) {
      if (topology.nodes[id].type != type || id == topology.origin.node) continue;
      put_record(out, topology, id);
    }
  }
}

void write_graphviz(std::ostream& out, const Topology& topology) {
  const std::vector<Finding> findings = check(topology);
  const auto marks = marked_ports(topology, findings);
  const Levels levels(topology);
  const auto height = [&](PortRef ref) {
    return topology.nodes[ref.node].is_switch() ? levels.level[ref.node] + 1 : 0;
  };
  put(out, "graph fabric {{\n  label={};\n  rankdir=LR;\n  ranksep=2;\n",
      graphviz_string(headline(topology) + (topology.gaps.empty() ? "" : " (incomplete)")));
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    const auto mark = marks.lower_bound({id, 0});
    put(out, "  n{} [label={}, shape={}{}];\n", id,
        graphviz_string(short_name(topology.nodes[id]).str()),
        topology.nodes[id].is_switch() ? "box" : "ellipse",
        mark != marks.end() && mark->first.node == id ? ", color=red" : "");
  }
  for (Cable cable : topology.cables()) {
    if (height(cable.a) < height(cable.b)) std::swap(cable.a, cable.b);
    put(out, "  n{} -- n{} [tooltip=\"port {} to port {}, {}\"", cable.a.node, cable.b.node,
        cable.a.number, cable.b.number, cable.rate.str());
    if (const auto mark = marks.find(cable.a); mark != marks.end()) {
      put(out, ", color=red, penwidth=3, label=\"{}\"", name_of(mark->second->kind));
    }
    out << "];\n";
  }
  out << "}\n";
}

}  // namespace weft::mgmt
