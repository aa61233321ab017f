// The table of cables, as RFC 4180 has it but with plain line ends.
#include <algorithm>
#include <set>
#include <tuple>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/write/print.hpp"

namespace weft::mgmt {
namespace {

// Whether a spreadsheet might take the text for a formula, a number, a date or a truth value.
bool looks_like_value(std::string_view text) {
  static const std::set<std::string> kWords = {
      "true",  "false",     "jan", "january", "feb", "february", "mar", "march",   "apr",
      "april", "may",       "jun", "june",    "jul", "july",     "aug", "august",  "sep",
      "sept",  "september", "oct", "october", "nov", "november", "dec", "december"};
  std::string word;
  for (const char c : text) {
    const char lower = static_cast<char>(c | 0x20);
    if (lower < 'a' || lower > 'z') break;
    word += lower;
  }
  const bool has_more_words = text.find_first_not_of("0123456789 ,-./", word.size()) != text.npos;
  return !text.empty() && (word.empty() || (kWords.contains(word) && !has_more_words));
}

// An apostrophe makes a cell text. Where lists are separated by semicolons, a cell starts after
// each of those too.
std::string text_cell(const Text& description) {
  const std::string& text = description.str();
  std::string cell = looks_like_value(text) ? "\"'" : "\"";
  for (size_t at = 0; at < text.size(); ++at) {
    cell.append(text[at] == '"' ? 2 : 1, text[at]);
    if (text[at] != ';') continue;
    const size_t next = text.find_first_not_of(" \"", at + 1);
    if (next != text.npos && text.find_first_of("=+-@", next) == next) cell += '\'';
  }
  return cell + '"';
}

class CableTable {
 public:
  explicit CableTable(const Topology& topology) : topology_(topology) {
    for (const Gap& gap : topology.gaps) gaps_.insert(gap.where);
    for (const Finding& finding : check(topology)) {
      if (finding.where) kinds_[finding.where].insert(finding.kind);
    }
  }

  void write(std::ostream& out) const {
    out << "from,from_guid,from_port,to,to_guid,to_port,rate,state,from_errors,to_errors,"
           "findings\n";
    std::vector<Cable> cables = topology_.cables();
    for (Cable& cable : cables) {
      if (place(cable.b) < place(cable.a)) std::swap(cable.a, cable.b);
    }
    std::sort(cables.begin(), cables.end(),
              [&](const Cable& x, const Cable& y) { return place(x.a) < place(y.a); });
    for (const Cable& cable : cables) {
      put(out, "{},{},{},{},\"{}\",\"{}\",{}\n", end(cable.a), end(cable.b),
          cable.rate == Rate() ? "" : cable.rate.str(), state(cable), errors(cable.a),
          errors(cable.b), findings(cable));
    }
  }

 private:
  // Switches come first, and the order does not depend on that of the scan.
  std::tuple<bool, std::string_view, uint64_t, uint8_t> place(PortRef ref) const {
    const Node& node = topology_.nodes[ref.node];
    return {!node.is_switch(), node.description.str(), node.guid, ref.number};
  }

  std::string end(PortRef ref) const {
    const Node& node = topology_.nodes[ref.node];
    return fmt::format("{},{},{}", text_cell(node.description), guid_text(node.guid), ref.number);
  }

  std::string_view state(const Cable& cable) const {
    const PortState a = topology_.port(cable.a).state;
    const PortState b = topology_.port(cable.b).state;
    const PortState lower = std::min(a, b) != PortState::kUnknown ? std::min(a, b) : std::max(a, b);
    return lower == PortState::kUnknown ? "" : name_of(lower);
  }

  // Empty if the counters may not have been read.
  std::string errors(PortRef ref) const {
    if (const auto it = topology_.errors.find(ref); it != topology_.errors.end()) {
      return describe_errors(it->second, 0);
    }
    const bool reachable =
        topology_.addressed(ref).lid != 0 &&
        (topology_.nodes[ref.node].is_switch() || topology_.port(ref).state == PortState::kActive);
    const bool has_gap = gaps_.contains(ref) || gaps_.contains({ref.node, 0});
    return topology_.counters_read && reachable && !has_gap ? "none" : "";
  }

  std::string findings(const Cable& cable) const {
    std::set<Finding::Kind> kinds;
    for (const PortRef ref : {cable.a, cable.b}) {
      const auto it = kinds_.find(ref);
      if (it != kinds_.end()) kinds.insert(it->second.begin(), it->second.end());
    }
    std::string words;
    for (const Finding::Kind kind : kinds) append_item(words, name_of(kind), " ");
    return words;
  }

  const Topology& topology_;
  std::set<PortRef> gaps_;
  std::map<PortRef, std::set<Finding::Kind>> kinds_;
};

}  // namespace

void write_csv(std::ostream& out, const Topology& topology) { CableTable(topology).write(out); }

}  // namespace weft::mgmt
