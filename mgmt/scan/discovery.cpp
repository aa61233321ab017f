// Drives a scan: takes questions from the Survey, and brings it the window's answers.
#include <algorithm>
#include <weft/mgmt/discovery.hpp>
#include <weft/mgmt/queries.hpp>

#include "mgmt/format.hpp"
#include "mgmt/mad/decode.hpp"
#include "mgmt/scan/survey.hpp"

namespace weft::mgmt {
namespace {

NodeInfo ask_start(RequestWindow& window, const Route& start) {
  window.ask({Question::Kind::kNeighbour, {}}, start);
  const Answer answer = window.next_answer();
  if (!answer.error) return decode_node_info(answer.data);
  throw MadError(answer.error->kind(),
                 fmt::format("cannot reach the starting node (route {}): {}", start.str(),
                             answer.error->what()),
                 answer.error->status());
}

// Only one node follows its cables at a time, so no cable is followed from both ends at once.
// The other questions keep the window full meanwhile.
std::optional<Question> take_question(Survey& survey, const RequestWindow& window) {
  auto& probes = survey.probes;
  while (!probes.empty() && survey.topology().port(probes.front()).peer) probes.pop_front();
  std::optional<Question> question;
  if (!probes.empty() && !window.another_is_probing(probes.front().node)) {
    question = {Question::Kind::kNeighbour, probes.front()};
    probes.pop_front();
  } else if (!survey.reads.empty()) {
    question = survey.reads.front();
    survey.reads.pop_front();
  }
  return question;
}

// Returns false when there is nothing more to do.
bool advance_scan(Survey& survey, RequestWindow& window) {
  try {
    while (!window.full()) {
      const std::optional<Question> question = take_question(survey, window);
      if (!question) break;
      window.ask(*question, survey.route_for(*question));
    }
    if (window.empty()) return false;
    survey.learn(window.next_answer());
    return true;
  } catch (const Error& error) {  // the local port failed, or the subnet passed the limits
    survey.add_gap({}, fmt::format("the scan stopped early: {}", error.what()));
    return false;
  }
}

// Counters are asked for by LID. Without a subnet manager's work, every request would time out.
bool carries_lid_routed_packets(const Topology& topology) {
  if (!topology.origin) return true;
  const std::vector<Port>& ports = topology.nodes[topology.origin.node].ports;
  return std::any_of(ports.begin() + 1, ports.end(),
                     [](const Port& port) { return port.state == PortState::kActive; });
}

// A switch's empty ports are read too: one that has lost its link has counted that.
void read_node_counters(MadPort& port, Topology& topology, NodeId id, Progress& progress) {
  const Node& node = topology.nodes[id];
  for (unsigned number = 1; number <= node.port_count(); ++number) {
    const PortRef ref{id, static_cast<uint8_t>(number)};
    const uint16_t lid = topology.addressed(ref).lid;
    const bool reachable = node.is_switch() || topology.port(ref).state == PortState::kActive;
    if (!reachable || lid == 0 || lid > kMaxUnicastLid) continue;
    try {
      ++progress.requests;
      const ErrorCounts errors = query_port_counters(port, lid, ref.number).errors;
      if (errors != ErrorCounts{}) topology.errors[ref] = errors;
    } catch (const MadError& error) {
      if (error.kind() == MadError::Kind::kTransport) throw;
      const bool silent = node.is_switch() && error.kind() == MadError::Kind::kTimeout;
      topology.gaps.push_back({silent ? PortRef{id, 0} : ref,
                               Text(fmt::format("cannot read the counters: {}", error.what()))});
      if (silent) return;
    }
  }
}

}  // namespace

Topology discover(Transport& transport, const DiscoveryOptions& options,
                  const OnProgress& on_progress) {
  RequestWindow window(transport, options);
  Survey survey(options, ask_start(window, options.start));
  while (advance_scan(survey, window)) {
    if (on_progress) on_progress({survey.topology().nodes.size(), window.requests_sent()});
  }
  return std::move(survey).finish();
}

void read_error_counters(MadPort& port, Topology& topology, const OnProgress& on_progress) {
  if (!carries_lid_routed_packets(topology)) {
    return topology.gaps.push_back(
        {{}, Text("cannot read the counters: the starting node has no active link")});
  }
  topology.counters_read = true;
  topology.errors.clear();
  Progress progress;
  for (NodeId id = 0; id < topology.nodes.size(); ++id) {
    read_node_counters(port, topology, id, progress);
    ++progress.nodes;
    if (on_progress) on_progress(progress);
  }
}

}  // namespace weft::mgmt
