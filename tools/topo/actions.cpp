#include "actions.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <weft/mgmt/files.hpp>
#include <weft/mgmt/traffic.hpp>

#include "../output.hpp"
#include "../terminal.hpp"

namespace weft::tools::topo {
namespace {

using mgmt::Error;
using mgmt::MadClass;
using mgmt::MadPort;
using mgmt::Topology;

constexpr Format<Topology> kFormats[] = {
    {"summary", "", mgmt::write_summary},
    {"json", ".json", mgmt::write_snapshot},
    {"ibnetdiscover", ".net", mgmt::write_ibnetdiscover},
    {"slurm", ".conf", mgmt::write_slurm},
    {"slurm-fqdn", "", mgmt::write_slurm_fqdn},
    {"csv", ".csv", mgmt::write_csv},
    {"dot", ".dot", mgmt::write_graphviz},
    {"svg", ".svg", mgmt::write_svg},
};

template <class Parse>
auto parse_file(const std::string& file, Parse parse) {
  try {
    return parse(mgmt::read_file(file));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file == "-" ? "standard input" : file, error.what()));
  }
}

// Errors leave out the file's name, in case the user gave the key in its place.
uint64_t management_key(const std::string& file) {
  const char* const variable = std::getenv("WEFT_M_KEY");
  if (file.empty() && variable == nullptr) return 0;
  try {
    return mgmt::parse_management_key(file.empty() ? variable : mgmt::read_file(file));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.empty() ? "WEFT_M_KEY" : "--m-key-file", error.what()));
  }
}

// Gets topologies from files and from the fabric, under the user's names.
class Source {
 public:
  explicit Source(const Options& options) : options_(options) {
    if (!options.name_map.empty()) names_ = parse_file(options.name_map, mgmt::parse_name_map);
  }

  Topology load(const std::string& file) const {
    mgmt::Parsed parsed = parse_file(file, mgmt::parse_topology);
    for (const std::string& note : parsed.notes) {
      print_warning("note", fmt::format("{}: {}", file, note));
    }
    mgmt::rename_nodes(parsed.topology, names_);
    return std::move(parsed.topology);
  }

  Topology scan(bool with_counters) const {
    transport_->management_key = management_key(options_.key_file);
    mgmt::DiscoveryOptions discovery = options_.discovery;
    if (!options_.start.empty()) discovery.start = starting_route();
    Topology topology;
    with_progress("Scanning", [&](const mgmt::OnProgress& on_progress) {
      topology = mgmt::discover(*transport_, discovery, on_progress);
    });
    if (with_counters) {
      MadPort port = open({MadClass::kPerformance});
      with_progress("Reading counters", [&](const mgmt::OnProgress& on_progress) {
        mgmt::read_error_counters(port, topology, on_progress);
      });
    }
    mgmt::rename_nodes(topology, names_);
    return topology;
  }

  // The nodes that the user knows of: those of an earlier topology, or else of the name map.
  Topology known_nodes() const {
    if (!options_.before.empty()) return load(options_.before);
    Topology topology;
    for (const auto& [guid, name] : names_) {
      topology.port({topology.add_node({.guid = guid, .description = name}, 1), 1}).guid = guid;
    }
    return topology;
  }

  std::vector<mgmt::PortTraffic> measure(Topology& topology) const {
    MadPort port = open({MadClass::kPerformance});
    mgmt::Samples first;
    with_progress("Reading counters", [&](const mgmt::OnProgress& on_progress) {
      first = mgmt::sample_traffic(*transport_, port, topology, on_progress);
    });
    if (!first.empty()) {
      ProgressLine line(options_.progress);
      line.show(fmt::format("Waiting {} s", options_.interval));
      std::this_thread::sleep_for(std::chrono::duration<double>(options_.interval));
    }
    std::vector<mgmt::PortTraffic> traffic;
    with_progress("Reading them again", [&](const mgmt::OnProgress& on_progress) {
      traffic = mgmt::traffic_since(first, *transport_, port, topology, on_progress);
    });
    return traffic;
  }

  MadPort open(const std::vector<MadClass>& classes) const {
    return {*transport_, options_.discovery.port, classes, options_.discovery.patience};
  }

 private:
  template <class Work>
  void with_progress(std::string_view stage, Work work) const {
    ProgressLine line(options_.progress);
    mgmt::Progress latest;
    const auto show = [&] {
      line.show(fmt::format("{}: nodes {}, requests {}", stage, latest.nodes, latest.requests));
    };
    work([&](const mgmt::Progress& progress) {
      latest = progress;
      if (line.is_due()) show();
    });
    show();
  }

  mgmt::Route starting_route() const {
    const std::string& start = options_.start;
    if (start == "0" || start.find(',') != start.npos) return mgmt::Route::parse(start);
    uint16_t lid = 0;
    const char* const end = start.data() + start.size();
    if (std::from_chars(start.data(), end, lid).ptr != end || lid == 0) {
      throw Error(fmt::format("--start: {} is neither a LID nor a route such as 0,1,17", start));
    }
    MadPort port = open({MadClass::kSubnetByRoute});
    return mgmt::route_to_lid(port, lid);
  }

  const Options& options_;
  mgmt::NameMap names_;
  std::unique_ptr<mgmt::Transport> transport_ = mgmt::umad_transport();
};

// Returns whether there were any.
bool warn_of_gaps(const Topology& topology) {
  constexpr size_t kShown = 20;
  const size_t count = topology.gaps.size();
  for (size_t i = 0; i < std::min(count, kShown); ++i) {
    print_warning("incomplete", topology.label(topology.gaps[i]));
  }
  if (count > kShown) {
    print_warning("incomplete",
                  fmt::format("{} more gaps, which `weft topo check` lists", count - kShown));
  }
  return count != 0;
}

int present(const Topology& topology, const Format<Topology>& format, const std::string& output) {
  if (output.empty()) {
    format.write(std::cout, topology);
  } else {
    write_file(output, format, topology);
    mgmt::write_summary(std::cout, topology);
  }
  std::cout.flush();
  return warn_of_gaps(topology) ? kFoundSomething : kAllWell;
}

int report(const std::vector<mgmt::Finding>& findings, const std::vector<std::string>& doubts,
           bool json, std::string_view if_none) {
  const int status = findings.empty() ? kAllWell : kFoundSomething;
  if (json) {
    mgmt::write_findings_json(std::cout, findings, doubts);
    return status;
  }
  if (findings.empty()) {
    const Colour colour = doubts.empty() ? Colour::kGreen : Colour::kYellow;
    std::cout << coloured(stdout, colour, if_none) << '\n';
  }
  for (const mgmt::Finding& finding : findings) {
    std::cout << coloured(stdout, Colour::kRed, name_of(finding.kind)) << ": " << finding.message
              << '\n';
  }
  for (const std::string& doubt : doubts) {
    std::cout << coloured(stdout, Colour::kYellow, "doubt") << ": " << doubt << '\n';
  }
  return status;
}

// Leaves the doubts to the JSON: they would be the same each time.
int report_news(const mgmt::News& news, const std::vector<std::string>& doubts, bool json) {
  if (json) {
    mgmt::write_news_json(std::cout, news, doubts);
  } else {
    if (!news.fresh.empty()) report(news.fresh, {}, false, "");
    for (const mgmt::Finding& finding : news.gone) {
      std::cout << fmt::format("{}: {}: {}\n", coloured(stdout, Colour::kGreen, "gone"),
                               name_of(finding.kind), finding.message);
    }
    std::cout << fmt::format("{} new, {} known, {} gone.\n", news.fresh.size(), news.known.size(),
                             news.gone.size());
  }
  return news.fresh.empty() ? kAllWell : kFoundSomething;
}

// Says what was not looked at, too.
std::string no_findings_text(const Topology& topology, bool has_doubts) {
  std::string text =
      has_doubts ? "No problems found, but some cannot be ruled out." : "No problems found.";
  if (!topology.counters_read) text += " Error counters were not read.";
  if (const size_t empty =
          mgmt::check(topology, {.all_ports = true, .tolerated_errors = UINT16_MAX}).size()) {
    text += fmt::format(" Ports taken to be unused: {} (see --all-ports).", empty);
  }
  return text;
}

std::string rate_text(mgmt::Rate rate) {
  if (!rate.known()) return "an unknown rate";
  return fmt::format("{} ({} Gb/s)", rate.str(), (rate.megabits() + 500) / 1000);
}

void print_trace(const Topology& topology, const mgmt::Trace& trace) {
  mgmt::Rate slowest;
  size_t number = 0;
  for (const mgmt::PortRef out : trace.hops) {
    const mgmt::Rate rate = topology.rate(out);
    if (rate.known() && (!slowest.known() || rate.megabits() < slowest.megabits())) slowest = rate;
    std::cout << fmt::format("{:>2}  {:<8} {}\n", ++number, rate.str(),
                             topology.label(mgmt::Cable{out, topology.port(out).peer}));
  }
  if (!trace.failure.empty()) {
    std::cout << coloured(stdout, Colour::kRed, "broken") << ": " << trace.failure << '\n';
  } else if (trace.hops.empty()) {
    std::cout << "They are the same port.\n";
  } else {
    std::cout << fmt::format("The slowest link runs at {}.\n", rate_text(slowest));
  }
}

int report_unreachable(std::string_view why) {
  std::cout << coloured(stdout, Colour::kRed, "unreachable") << ": " << why << '\n';
  return kFoundSomething;
}

}  // namespace

std::vector<std::string> format_names() { return names_of(kFormats); }

int scan(const Options& options) {
  const auto& format = choose_format(kFormats, options.format, options.output);
  const bool with_counters = options.counters || format.name == "csv";
  return present(Source(options).scan(with_counters), format, options.output);
}

int show(const Options& options) {
  const auto& format = choose_format(kFormats, options.format, options.output);
  return present(Source(options).load(options.first), format, options.output);
}

int check(const Options& options) {
  const Source source(options);
  std::vector<mgmt::Finding> known;
  if (!options.known.empty()) known = parse_file(options.known, mgmt::parse_findings);
  const Topology topology =
      options.first.empty() ? source.scan(!options.no_counters) : source.load(options.first);
  const std::vector<mgmt::Finding> findings = mgmt::check(topology, options.check);
  const std::vector<std::string> doubts = mgmt::doubts(topology);
  if (!options.known.empty()) {
    return report_news(mgmt::news_since(known, findings, topology), doubts, options.json);
  }
  return report(findings, doubts, options.json,
                findings.empty() ? no_findings_text(topology, !doubts.empty()) : "");
}

int diff(const Options& options) {
  const Source source(options);
  const Topology before = source.load(options.first);
  const Topology after =
      options.second.empty() ? source.scan(before.counters_read) : source.load(options.second);
  return report(mgmt::diff(before, after), {}, options.json, "No differences.");
}

int top(const Options& options) {
  const Source source(options);
  Topology topology = source.scan(false);
  const std::vector<mgmt::PortTraffic> traffic = source.measure(topology);
  const auto write = options.json ? mgmt::write_top_json : mgmt::write_top;
  write(std::cout, topology, traffic, options.count);
  std::cout.flush();
  return warn_of_gaps(topology) ? kFoundSomething : kAllWell;
}

// Gaps elsewhere in the subnet do not make the route less true, so they only get a warning.
int path(const Options& options) {
  const Source source(options);
  const Topology known = source.known_nodes();
  const Topology topology = source.scan(false);
  warn_of_gaps(topology);
  for (const std::string& name : {options.first, options.second}) {
    if (!topology.find_all(name).empty()) continue;
    const std::string absence = mgmt::describe_absence(known, topology, name);
    if (!absence.empty()) return report_unreachable(absence);
    if (!options.before.empty()) continue;
    throw Error(
        fmt::format("no port has the name, LID or GUID {}: it is misspelt or unreachable, "
                    "and --before FILE tells which",
                    mgmt::Text(name).quoted()));
  }
  const mgmt::PortRef from = topology.find(options.first);
  const mgmt::PortRef to = topology.find(options.second);
  MadPort port = source.open({MadClass::kSubnetByRoute});
  const mgmt::Trace trace = mgmt::trace_route(port, topology, from, to);
  std::cout << fmt::format("From LID {} to LID {}:\n", topology.port(from).lid,
                           topology.port(to).lid);
  print_trace(topology, trace);
  if (trace.failure.empty()) return kAllWell;
  return report_unreachable(fmt::format("{}, from {}", topology.label(to), topology.label(from)));
}

}  // namespace weft::tools::topo
