// Slurm's topology.conf, for its tree plug-in. There a switch has hosts or switches below it,
// never both, and a job spans only hosts that have one switch above them all.
#include <set>

#include "mgmt/analysis/levels.hpp"
#include "mgmt/write/print.hpp"

namespace weft::mgmt {
namespace {

// Nothing that Slurm would read as a list, a range, a setting or a comment.
std::string plain_name(const Node& node) {
  std::string name;
  for (const char c : short_name(node).str().substr(0, 40)) {
    if ((c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      name += c;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "switch" : name;
}

std::string comma_list(const std::set<std::string>& names) {
  std::string list;
  for (const std::string& name : names) append_item(list, name, ",");
  return list;
}

template <class Next>
std::set<NodeId> reached_from(NodeId start, Next next) {
  std::set<NodeId> reached{start};
  for (std::vector<NodeId> stack{start}; !stack.empty();) {
    const NodeId id = stack.back();
    stack.pop_back();
    for (const NodeId other : next(id)) {
      if (reached.insert(other).second) stack.push_back(other);
    }
  }
  return reached;
}

// plain_name() has no underscores, so the names made with them here cannot be a switch's own.
class SlurmWriter {
 public:
  SlurmWriter(std::ostream& out, const Topology& topology)
      : out_(out), topology_(topology), levels_(topology) {
    for (const NodeId id : levels_.switches) ++uses_[plain_name(topology.nodes[id])];
  }

  void write() {
    for (const NodeId id : levels_.switches) write_switch(id);
    std::set<NodeId> joined;
    for (auto top = order_.rbegin(); top != order_.rend(); ++top) {
      if (joined.contains(*top)) continue;
      std::set<NodeId> part = reached_from(*top, [&](NodeId id) { return levels_.neighbours[id]; });
      join_tops(part, *top);
      joined.merge(part);
    }
    size_t unnamed = 0;
    for (const Node& node : topology_.nodes) {
      if (node.type == NodeType::kAdapter && node.host_name().empty()) ++unnamed;
    }
    if (unnamed == 0) return;
    put(out_, "# Left out, for want of a host name in the description: {}.\n",
        counted(unnamed, "adapter"));
  }

 private:
  struct Written {
    std::string name;
    std::vector<NodeId> children;
    bool has_hosts = false;
    bool has_parent = false;
  };

  std::string unique_name(NodeId id) {
    std::string name = plain_name(topology_.nodes[id]);
    if (uses_[name] == 1) return name;
    name += fmt::format("_{:016x}", topology_.nodes[id].guid);
    const size_t copy = ++uses_[name];
    return copy == 1 ? name : fmt::format("{}_{}", name, copy);
  }

  std::set<std::string> hosts_of(NodeId id) const {
    std::set<std::string> hosts;
    for (const Port& port : topology_.nodes[id].ports) {
      if (port.peer) hosts.emplace(topology_.nodes[port.peer.node].host_name());
    }
    hosts.erase("");
    return hosts;
  }

  // Its children are the neighbours that were written before it, so there is no cycle.
  void write_switch(NodeId id) {
    const std::set<std::string> hosts = hosts_of(id);
    Written entry{.has_hosts = !hosts.empty()};
    std::set<std::string> below;
    for (const NodeId neighbour : levels_.neighbours[id]) {
      const auto child = written_.find(neighbour);
      if (child == written_.end()) continue;
      child->second.has_parent = true;
      entry.children.push_back(neighbour);
      below.insert(child->second.name);
    }
    if (hosts.empty() && below.empty()) return;
    entry.name = unique_name(id);
    if (!hosts.empty()) {
      const std::string leaf = below.empty() ? entry.name : entry.name + "_hosts";
      put(out_, "SwitchName={} Nodes={}\n", leaf, comma_list(hosts));
      if (!below.empty()) below.insert(leaf);
    }
    if (!below.empty()) put(out_, "SwitchName={} Switches={}\n", entry.name, comma_list(below));
    written_.emplace(id, std::move(entry));
    order_.push_back(id);
  }

  // `part` is switches that cables join, of which `top` was written last.
  void join_tops(const std::set<NodeId>& part, NodeId top) {
    const auto covered = reached_from(top, [&](NodeId id) { return written_.at(id).children; });
    std::set<std::string> tops;
    bool is_tree = true;
    for (const NodeId id : part) {
      const auto entry = written_.find(id);
      if (entry == written_.end()) continue;
      if (!entry->second.has_parent) tops.insert(entry->second.name);
      if (entry->second.has_hosts && !covered.contains(id)) is_tree = false;
    }
    if (is_tree) return;
    out_ << "# The fabric is not a tree. This switch does not exist, and lets a job span it.\n";
    put(out_, "SwitchName=whole_fabric_{} Switches={}\n", ++joints_, comma_list(tops));
  }

  std::ostream& out_;
  const Topology& topology_;
  Levels levels_;
  std::map<std::string, size_t> uses_;
  std::map<NodeId, Written> written_;
  std::vector<NodeId> order_;
  size_t joints_ = 0;
};

}  // namespace

void write_slurm(std::ostream& out, const Topology& topology) {
  put(out, "# topology.conf, generated by weft topo: {}.\n", headline(topology));
  put_gap_comments(out, topology);
  SlurmWriter(out, topology).write();
}

}  // namespace weft::mgmt
