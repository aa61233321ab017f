// Recognizes a finding in a later check. Its message cannot serve: it has counts, routes and names.
#include <map>
#include <set>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {

std::string id_of(const Topology& topology, const Finding& finding) {
  std::vector<PortRef> refs;
  if (finding.kind != Finding::Kind::kSuspect) refs = finding.also;  // a whole row of switches
  if (finding.where) refs.push_back(finding.where);
  if (finding.kind == Finding::Kind::kSlow || finding.kind == Finding::Kind::kInactive) {
    if (const PortRef peer = topology.port(finding.where).peer) refs.push_back(peer);
  }
  std::set<std::string> places;
  for (const PortRef ref : refs) {
    const uint64_t guid = topology.addressed(ref).guid;
    places.insert(fmt::format("{}/{}", guid_text(guid != 0 ? guid : topology.nodes[ref.node].guid),
                              ref.number));
  }
  std::string id(name_of(finding.kind));
  for (const std::string& place : places) append_item(id, place, " ");
  return id;
}

News news_since(const std::vector<Finding>& earlier, const std::vector<Finding>& findings,
                const Topology& topology) {
  // A file from a release without ids has only its messages to go by.
  using Key = std::pair<std::string_view, std::string_view>;
  std::multimap<Key, const Finding*> unmatched;
  for (const Finding& each : earlier) {
    unmatched.emplace(each.id.empty() ? Key("", each.message) : Key(each.id, each.degree), &each);
  }
  News news;
  for (const Finding& each : findings) {
    const bool is_known = !unmatched.extract({each.id, each.degree}).empty() ||
                          !unmatched.extract({"", each.message}).empty();
    (is_known ? news.known : news.fresh).push_back(each);
  }
  std::set<std::string_view> changed;
  for (const Finding& each : news.fresh) changed.insert(each.id);
  for (const auto& [key, each] : unmatched) {
    if (changed.contains(each->id)) continue;
    const bool unchecked = each->kind == Finding::Kind::kErrors && !topology.counters_read;
    (unchecked ? news.known : news.gone).push_back(*each);
  }
  sort_by_kind(news.known);
  sort_by_kind(news.gone);
  return news;
}

}  // namespace weft::mgmt
