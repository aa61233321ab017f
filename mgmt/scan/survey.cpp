#include "mgmt/scan/survey.hpp"

#include "mgmt/format.hpp"
#include "mgmt/mad/decode.hpp"

namespace weft::mgmt {

Survey::Survey(const DiscoveryOptions& options, const NodeInfo& start)
    : max_hops_(options.max_hops) {
  const NodeId node = identify(start, {options.start, start.arrival_port});
  topology_.origin = {node, start.type == NodeType::kSwitch ? uint8_t{0} : start.arrival_port};
  arrive_at(topology_.origin, start);
}

// An adapter forwards nothing. The neighbour of one that the scan starts at is one hop back.
bool Survey::looks_back_from(PortRef ref) const {
  return !topology_.nodes[ref.node].is_switch() && !visits_[ref.node].route.hops().empty();
}

Route Survey::route_for(Question question) const {
  const PortRef about = question.about;
  const Visit& visit = visits_[about.node];
  if (question.kind == Question::Kind::kNeighbour) {
    return looks_back_from(about) ? visit.route.without_last() : visit.route.then(about.number);
  }
  // Each port of an adapter is asked through its own cable.
  const bool other_port = about.number != 0 && about.number != visit.arrival_port;
  if (topology_.nodes[about.node].is_switch() || !other_port) return visit.route;
  return route_for({Question::Kind::kNeighbour, topology_.port(about).peer});
}

void Survey::learn(const Answer& answer) {
  if (answer.error) return learn_failure(answer.question, *answer.error);
  try {
    learn_data(answer.question, answer.data);
  } catch (const MadError& error) {
    learn_failure(answer.question, error);
  }
}

void Survey::add_gap(PortRef where, std::string_view what) {
  topology_.gaps.push_back({where, Text(what)});
}

void Survey::learn_data(Question question, Bytes data) {
  const PortRef about = question.about;
  switch (question.kind) {
    case Question::Kind::kNeighbour: return learn_neighbour(about, decode_node_info(data));
    case Question::Kind::kPortInfo: return learn_port(about, data);
    case Question::Kind::kDescription:
      topology_.nodes[about.node].description = decode_description(data);
      return;
    case Question::Kind::kSwitchInfo:
      topology_.nodes[about.node].enhanced_port0 = decode_switch_info(data).enhanced_port0;
      return;
    case Question::Kind::kFdr10: return decode_fdr10(data, topology_.port(about));
  }
}

void Survey::learn_failure(Question question, const MadError& error) {
  const PortRef about = question.about;
  const auto because = [&](std::string_view what) {
    return fmt::format("{} (route {}): {}", what, route_for(question).str(), error.what());
  };
  switch (question.kind) {
    case Question::Kind::kNeighbour:
      // A port that could not be read has a gap already, and may have no cable.
      if (topology_.port(about).physical == PhysicalState::kUnknown) return;
      return unfollowed_.push_back({about, Text(because("cannot reach the node beyond"))});
    case Question::Kind::kPortInfo:
      add_gap(about, because("cannot read the port"));
      return go_on_from(about);
    case Question::Kind::kDescription:
      return add_gap(about, because("cannot read the description"));
    case Question::Kind::kSwitchInfo:
      return add_gap(about, because("cannot read the switch information"));
    case Question::Kind::kFdr10:
      if (error.kind() == MadError::Kind::kStatus) return;  // it has no FDR10
      return add_gap(about, because("cannot tell QDR from FDR10"));
  }
}

void Survey::learn_neighbour(PortRef near, NodeInfo info) {
  const Visit visit{route_for({Question::Kind::kNeighbour, near}), info.arrival_port,
                    visits_[near.node].hops + 1};
  if (looks_back_from(near)) info.arrival_port = visits_[near.node].route.hops().back();
  if (info.arrival_port == 0 || info.arrival_port > info.port_count) {
    throw MadError(MadError::Kind::kMalformed,
                   fmt::format("the reply is impossible: a cable on port {}", info.arrival_port));
  }
  if (const PortRef known = topology_.port(near).peer) {
    if (topology_.nodes[known.node].guid == info.guid && known.number == info.arrival_port) return;
    return add_gap(near, "two cables seem to end here: one was moved, or nodes share a GUID");
  }
  const PortRef far{identify(info, visit), info.arrival_port};
  topology_.connect(near, far);
  arrive_at(far, info);
}

void Survey::learn_port(PortRef ref, Bytes data) {
  const Node& node = topology_.nodes[ref.node];
  const bool addressed = !node.is_switch() || ref.number == 0;
  Capabilities& capabilities = visits_[ref.node].capabilities;
  if (addressed) capabilities = decode_capabilities(data);
  const PortInfo info = decode_port_info(data, capabilities);

  Port& port = topology_.port(ref);
  port.state = info.state;
  port.physical = info.physical;
  if (addressed) {
    port.lid = info.lid;
    port.lmc = info.lmc;
    port.runs_manager = capabilities.runs_manager;
  }
  if (ref == topology_.origin) topology_.manager_lid = info.manager_lid;
  if (ref.number == 0) return go_on_from(ref);
  if (info.physical == PhysicalState::kUnknown) {
    throw MadError(MadError::Kind::kMalformed, "the reply has no physical state");
  }
  if (info.physical != PhysicalState::kUp && info.state <= PortState::kDown) return;
  port.rate = info.rate;
  port.supported = info.supported;
  port.enabled = info.enabled;
  if (port.rate.speed == Speed::kQdr && may_run_fdr10(node.vendor, node.device)) {
    reads.push_back({Question::Kind::kFdr10, ref});
  }
  go_on_from(ref);
}

// For a port that is up, or could not be read: one lost reply must not hide what lies beyond.
void Survey::go_on_from(PortRef ref) {
  const Node& node = topology_.nodes[ref.node];
  const Visit& visit = visits_[ref.node];
  if (ref.number == 0) {
    for (unsigned number = 1; number <= node.port_count(); ++number) {
      reads.push_back({Question::Kind::kPortInfo, {ref.node, static_cast<uint8_t>(number)}});
    }
  } else if (topology_.port(ref).peer) {
    return;
  } else if (visit.hops >= max_hops_) {
    unfollowed_.push_back({ref, Text("the node beyond is past the hop limit")});
  } else if (visit.route.hops().size() == Route::kMaxHops && !looks_back_from(ref)) {
    unfollowed_.push_back({ref, Text("the node beyond is too far for a directed route")});
  } else {
    probes.push_back(ref);
  }
}

// Whether a reply through a new cable can be from this node.
bool Survey::fits(NodeId node, const NodeInfo& info) const {
  const Node& known = topology_.nodes[node];
  if (known.type != info.type || known.port_count() != info.port_count) return false;
  const PortRef ref{node, info.arrival_port};
  return !topology_.port(ref).peer && ref != topology_.origin;
}

// A second switch with a known GUID is not explored: nothing tells which of the two a later cable
// leads to, and a wrong guess would have the scan find the same nodes again and again.
NodeId Survey::identify(const NodeInfo& info, const Visit& visit) {
  const auto first = by_guid_.find(info.guid);
  if (first == by_guid_.end()) {
    const NodeId node = by_guid_[info.guid] = add(info, visit);
    if (info.type == NodeType::kSwitch) explore(node);
    return node;
  }
  if (fits(first->second, info)) return first->second;
  const auto twin = twins_.find(info.guid);
  if (twin != twins_.end() && fits(twin->second, info)) return twin->second;
  const NodeId node = twins_[info.guid] = add(info, visit);
  if (info.type == NodeType::kSwitch) {
    add_gap({node, 0}, "not explored, because another node has its GUID");
  }
  return node;
}

NodeId Survey::add(const NodeInfo& info, const Visit& visit) {
  const NodeId node = topology_.add_node(
      {info.type, info.guid, info.system_guid, info.vendor, info.device}, info.port_count);
  visits_.push_back(visit);
  if (info.type == NodeType::kSwitch) topology_.port({node, 0}).guid = info.port_guid;
  reads.push_back({Question::Kind::kDescription, {node, 0}});
  return node;
}

// Port 0 comes first, since it says how to read the others' speeds.
void Survey::explore(NodeId node) {
  reads.push_back({Question::Kind::kSwitchInfo, {node, 0}});
  reads.push_back({Question::Kind::kPortInfo, {node, 0}});
}

void Survey::arrive_at(PortRef ref, const NodeInfo& info) {
  if (info.type == NodeType::kSwitch) return;
  topology_.port(ref).guid = info.port_guid;
  reads.push_back({Question::Kind::kPortInfo, ref});
}

void Survey::reconcile(const Cable& cable) {
  for (const PortRef end : {cable.a, cable.b}) {
    Port& port = topology_.port(end);
    if (port.rate.speed == Speed::kQdr && topology_.port(port.peer).rate.speed == Speed::kFdr10) {
      port.rate.speed = Speed::kFdr10;
    }
    if (port.state == PortState::kDown && port.physical != PhysicalState::kUp) {
      add_gap(end, "down, yet a cable leads here: the link is flapping, or nodes share a GUID");
    }
  }
}

Topology Survey::finish() && {
  for (const Cable& cable : topology_.cables()) reconcile(cable);
  for (Gap& gap : unfollowed_) {
    if (!topology_.port(gap.where).peer) topology_.gaps.push_back(std::move(gap));
  }
  return std::move(topology_);
}

}  // namespace weft::mgmt
