// Ranks ports by what they counted between two readings.
#include <algorithm>
#include <weft/mgmt/traffic.hpp>

#include "mgmt/write/print.hpp"

namespace weft::mgmt {
namespace {

double per_second(const PortTraffic& each, Count count) {
  return each.seconds > 0 ? static_cast<double>(count.value) / each.seconds : 0;
}

double gigabits_sent(const PortTraffic& each) {
  return per_second(each, each.rise.words_sent) * 32 / 1e9;
}

double waiting(const PortTraffic& each) {
  return per_second(each, each.rise.transmit_wait.value_or(Count()));
}

double new_errors(const PortTraffic& each) {
  double sum = 0;
  for (const Count count : each.rise.errors) sum += static_cast<double>(count.value);
  return sum;
}

// Each is `pattern` with a counter's name and its rise.
std::string risen_errors(const PortTraffic& each, std::string_view pattern) {
  std::string list;
  for (size_t i = 0; i < kErrorNames.size(); ++i) {
    const uint64_t rise = each.rise.errors[i].value;
    if (rise != 0) append_item(list, fmt::format(fmt::runtime(pattern), kErrorNames[i], rise));
  }
  return list;
}

std::string stuck_names(const PortTraffic& each, std::string_view quote) {
  std::string list;
  const auto add = [&](std::string_view name, Count count) {
    if (count.stuck) append_item(list, fmt::format("{0}{1}{0}", quote, name));
  };
  add("bytes_sent", each.rise.words_sent);
  add("transmit_wait", each.rise.transmit_wait.value_or(Count()));
  for (size_t i = 0; i < kErrorNames.size(); ++i) add(kErrorNames[i], each.rise.errors[i]);
  return list;
}

double has_stuck(const PortTraffic& each) { return stuck_names(each, "").empty() ? 0 : 1; }

std::string load_text(const PortTraffic& each, Rate rate) {
  const double gigabits = gigabits_sent(each);
  std::string text = fmt::format("{:8.3f} Gb/s", gigabits);
  if (!rate.known()) return text;
  return fmt::format("{} {:3.0f}% of {}", text, gigabits * 1e5 / rate.megabits(), rate.str());
}

struct Ranking {
  std::string_view key;
  std::string_view title;
  double (*score)(const PortTraffic&);
  std::string (*figure)(const PortTraffic&, Rate);
};

constexpr Ranking kRankings[] = {
    {"busiest", "Busiest, by what the first port sent", gigabits_sent, load_text},
    {"congested", "Most congested, by how long the first port waited to send", waiting,
     [](const PortTraffic& each, Rate) { return fmt::format("{:.0f} ticks/s", waiting(each)); }},
    {"erroring", "Most new errors, as the first port counted them", new_errors,
     [](const PortTraffic& each, Rate) { return risen_errors(each, "{} +{}"); }},
    {"stuck", "Stuck at their maximum, and blind until they are reset", has_stuck,
     [](const PortTraffic& each, Rate) { return stuck_names(each, ""); }},
};

// Those that score at all, the highest first.
std::vector<const PortTraffic*> ranked(const std::vector<PortTraffic>& traffic, const Ranking& by) {
  std::multimap<double, const PortTraffic*, std::greater<>> by_score;
  for (const PortTraffic& each : traffic) {
    if (const double score = by.score(each); score > 0) by_score.emplace(score, &each);
  }
  std::vector<const PortTraffic*> order;
  for (const auto& [score, each] : by_score) order.push_back(each);
  return order;
}

void put_traffic(std::ostream& out, const Topology& topology, const PortTraffic& each) {
  const auto end = [&](PortRef ref) {
    const Node& node = topology.nodes[ref.node];
    return fmt::format(R"({{"description": {}, "guid": "{}", "port": {}}})",
                       node.description.quoted(), guid_text(node.guid), ref.number);
  };
  put(out, R"(    {{"from": {}, "to": {}, "rate": "{}", "seconds": {}, "bytes_sent": {:.0f})",
      end(each.port), end(topology.port(each.port).peer), topology.rate(each.port).str(),
      each.seconds, 4 * static_cast<double>(each.rise.words_sent.value));
  if (const auto wait = each.rise.transmit_wait) put(out, R"(, "transmit_wait": {})", wait->value);
  put(out, R"(, "errors": {{{}}}, "stuck": [{}]}})", risen_errors(each, R"("{}": {})"),
      stuck_names(each, "\""));
}

}  // namespace

void write_top(std::ostream& out, const Topology& topology, const std::vector<PortTraffic>& traffic,
               size_t count) {
  put(out, "Read {} twice.", counted(traffic.size(), "port"));
  const auto lacks_wait = [](const PortTraffic& each) { return !each.rise.transmit_wait; };
  if (const auto blind = std::count_if(traffic.begin(), traffic.end(), lacks_wait)) {
    put(out, " Without a counter of congestion: {}.", blind);
  }
  out << '\n';
  for (const Ranking& ranking : kRankings) {
    const std::vector<const PortTraffic*> order = ranked(traffic, ranking);
    put(out, "\n{}:{}\n", ranking.title, order.empty() ? " none" : "");
    std::vector<std::string> figures;
    size_t width = 0;
    for (size_t i = 0; i < std::min(count, order.size()); ++i) {
      figures.push_back(ranking.figure(*order[i], topology.rate(order[i]->port)));
      width = std::max(width, figures.back().size());
    }
    for (size_t i = 0; i < figures.size(); ++i) {
      const PortRef ref = order[i]->port;
      put(out, "  {:<{}}  {}\n", figures[i], width,
          topology.label(Cable{ref, topology.port(ref).peer}));
    }
    if (order.size() > count) put(out, "  and {} more\n", order.size() - count);
  }
}

void write_top_json(std::ostream& out, const Topology& topology,
                    const std::vector<PortTraffic>& traffic, size_t count) {
  put(out, "{{\n  \"ports\": {}", traffic.size());
  for (const Ranking& ranking : kRankings) {
    const std::vector<const PortTraffic*> order = ranked(traffic, ranking);
    put_list(out << ",\n", ranking.key, std::min(count, order.size()),
             [&](size_t i) { put_traffic(out, topology, *order[i]); });
  }
  out << "\n}\n";
}

}  // namespace weft::mgmt
