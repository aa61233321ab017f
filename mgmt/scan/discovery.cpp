// Drives a scan: takes questions from the Survey, and brings it the window's answers.
#include <weft/mgmt/discovery.hpp>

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

}  // namespace weft::mgmt
