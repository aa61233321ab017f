// The snapshot, with a line for each node and port so that grep and diff work on it. What is zero
// or unknown is left out.
#include "mgmt/write/print.hpp"

namespace weft::mgmt {
namespace {

void put_reference(std::ostream& out, std::string_view name, PortRef ref) {
  put(out, R"("{}": {{"node": {}, "port": {}}})", name, ref.node, ref.number);
}

void put_errors(std::ostream& out, const ErrorCounts& counts) {
  std::string members;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] != 0) append_item(members, fmt::format(R"("{}": {})", kErrorNames[i], counts[i]));
  }
  put(out, R"(, "errors": {{{}}})", members);
}

void put_port(std::ostream& out, const Topology& topology, PortRef ref) {
  const Port& port = topology.port(ref);
  put(out, R"(      {{"port": {})", ref.number);
  if (port.guid != 0) put(out, R"(, "guid": "{}")", guid_text(port.guid));
  if (port.lid != 0) put(out, R"(, "lid": {})", port.lid);
  if (port.lmc != 0) put(out, R"(, "lmc": {})", port.lmc);
  if (port.state != PortState::kUnknown) put(out, R"(, "state": "{}")", name_of(port.state));
  if (port.physical != PhysicalState::kUnknown) {
    put(out, R"(, "physical": "{}")", name_of(port.physical));
  }
  if (port.rate != Rate()) put(out, R"(, "rate": "{}")", port.rate.str());
  if (port.supported != RateSet()) put(out, R"(, "supported": "{}")", port.supported.str());
  if (port.enabled != RateSet()) put(out, R"(, "enabled": "{}")", port.enabled.str());
  if (port.runs_manager) out << R"(, "runs_manager": true)";
  if (port.peer) put_reference(out << ", ", "peer", port.peer);
  if (const auto it = topology.errors.find(ref); it != topology.errors.end()) {
    put_errors(out, it->second);
  }
  out << '}';
}

void put_node(std::ostream& out, const Topology& topology, NodeId id) {
  const Node& node = topology.nodes[id];
  put(out, R"(    {{"id": {}, "type": "{}", "guid": "{}", "description": {})", id,
      name_of(node.type), guid_text(node.guid), node.description.quoted());
  if (node.system_guid != 0) put(out, R"(, "system_guid": "{}")", guid_text(node.system_guid));
  if (node.vendor != 0) put(out, R"(, "vendor": {})", node.vendor);
  if (node.device != 0) put(out, R"(, "device": {})", node.device);
  if (node.enhanced_port0) out << R"(, "enhanced_port0": true)";
  put(out, R"(, "port_count": {}, "ports": [)", node.port_count());
  const char* joint = "\n";
  for (size_t number = 0; number < node.ports.size(); ++number) {
    const PortRef ref{id, static_cast<uint8_t>(number)};
    if (node.ports[number] == Port() && !topology.errors.contains(ref)) continue;
    put_port(out << joint, topology, ref);
    joint = ",\n";
  }
  out << "\n    ]}";
}

void put_findings(std::ostream& out, std::string_view name, const std::vector<Finding>& findings) {
  put_list(out, name, findings.size(), [&](size_t i) {
    const Finding& finding = findings[i];
    put(out, R"(    {{"kind": "{}", "message": {})", name_of(finding.kind),
        Text(finding.message).quoted());
    if (!finding.id.empty()) put(out, R"(, "id": {})", Text(finding.id).quoted());
    if (!finding.degree.empty()) put(out, R"(, "degree": {})", Text(finding.degree).quoted());
    out << '}';
  });
}

void end_with_doubts(std::ostream& out, const std::vector<std::string>& doubts) {
  if (!doubts.empty()) {
    put_list(out << ",\n", "doubts", doubts.size(),
             [&](size_t i) { out << "    " << Text(doubts[i]).quoted(); });
  }
  out << "\n}\n";
}

}  // namespace

void write_snapshot(std::ostream& out, const Topology& topology) {
  put(out, "{{\n  \"format\": \"weft-topology\",\n  \"version\": {},\n", kSnapshotVersion);
  if (topology.origin) {
    put_reference(out << "  ", "origin", topology.origin);
    out << ",\n";
  }
  if (topology.manager_lid) put(out, "  \"manager_lid\": {},\n", *topology.manager_lid);
  put(out, "  \"counters_read\": {},\n", topology.counters_read);
  put_list(out, "gaps", topology.gaps.size(), [&](size_t i) {
    const Gap& gap = topology.gaps[i];
    put(out, R"(    {{"what": {})", gap.what.quoted());
    if (gap.where) put_reference(out << ", ", "where", gap.where);
    out << '}';
  });
  put_list(out << ",\n", "nodes", topology.nodes.size(),
           [&](size_t id) { put_node(out, topology, static_cast<NodeId>(id)); });
  out << "\n}\n";
}

void write_findings_json(std::ostream& out, const std::vector<Finding>& findings,
                         const std::vector<std::string>& doubts) {
  put_findings(out << "{\n", "findings", findings);
  end_with_doubts(out, doubts);
}

void write_news_json(std::ostream& out, const News& news, const std::vector<std::string>& doubts) {
  put_findings(out << "{\n", "findings", news.fresh);
  put_findings(out << ",\n", "known", news.known);
  put_findings(out << ",\n", "gone", news.gone);
  end_with_doubts(out, doubts);
}

}  // namespace weft::mgmt
