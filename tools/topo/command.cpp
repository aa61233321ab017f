// The command line of `weft topo`. Options that ibnetdiscover also has keep its spelling.
#include <cstdlib>

#include "../commands.hpp"
#include "actions.hpp"

namespace weft::tools {
namespace {

using topo::Options;

// Read as signed, because a negative number would wrap round.
template <class Store>
void add_number(CLI::App& command, const std::string& names, int lowest, int highest, int initial,
                const std::string& help, Store store) {
  command
      .add_option_function<int>(names, store, help + " (default: " + std::to_string(initial) + ")")
      ->check(CLI::Range(lowest, highest).description(""))
      ->type_name("N");
}

void add_fabric_options(CLI::App& command, Options& options) {
  mgmt::DiscoveryOptions& scan = options.discovery;
  add_name(command, "-C,--Ca", scan.port.adapter, "NAME",
           "Local adapter (default: the first that is up)");
  add_number(command, "-P,--Port", 0, 254, 0, "Local port; 0 is the first that is up",
             [&](int number) { scan.port.number = number; });
  add_number(command, "-t,--timeout", 1, 3'600'000, static_cast<int>(scan.patience.timeout.count()),
             "Milliseconds to wait for each reply",
             [&](int time) { scan.patience.timeout = mgmt::Milliseconds(time); });
  add_number(command, "--retries", 0, 100, static_cast<int>(scan.patience.retries),
             "Further attempts at each request", [&](int count) { scan.patience.retries = count; });
  add_number(command, "-o,--outstanding_smps", 1, mgmt::DiscoveryOptions::kMaxWindow,
             static_cast<int>(scan.window), "Requests outstanding at once",
             [&](int count) { scan.window = count; });
  add_name(command, "--m-key-file", options.key_file, "FILE",
           "A file with the subnet's M_Key (default: $WEFT_M_KEY)");
  command.add_flag("--progress", options.progress, "Show progress even if stderr is no terminal");
}

void add_extent_options(CLI::App& command, Options& options) {
  add_name(command, "--start", options.start, "LID|ROUTE",
           "Start at a LID, or at a route such as 0,1,17");
  add_number(command, "--hops", 0, mgmt::Route::kMaxHops, mgmt::Route::kMaxHops,
             "Go at most this many cables from the start",
             [&](int hops) { options.discovery.max_hops = hops; });
}

void add_output_options(CLI::App& command, Options& options) {
  command.add_option("-f,--format", options.format, "Default: by the output's name, or summary")
      ->check(CLI::IsMember(topo::format_names()))
      ->type_name("NAME");
  add_name(command, "--output", options.output, "FILE",
           "Write to a file (.json, .net, .conf, .csv, .dot, .svg), and print the summary");
}

void add_scan_arguments(CLI::App& command, Options& options) {
  add_output_options(command, options);
  command.add_flag("--counters", options.counters, "Also read every port's error counters");
  add_fabric_options(command, options);
  add_extent_options(command, options);
}

void add_show_arguments(CLI::App& command, Options& options) {
  add_name(command, "FILE", options.first, "",
           "A snapshot, ibnetdiscover's or iblinkinfo's output, or an ibsim file; - is stdin")
      ->required();
  add_output_options(command, options);
}

void add_check_arguments(CLI::App& command, Options& options) {
  add_name(command, "FILE", options.first, "", "Check this file instead of the live subnet");
  command.add_flag("--json", options.json, "Print the findings as JSON");
  add_name(command, "--known", options.known, "FILE",
           "Report only what is new since this output of check --json");
  command.add_flag("--all-ports", options.check.all_ports,
                   "Report every switch port without a link");
  add_number(command, "--tolerate", 0, UINT16_MAX, 0, "Report an error counter only above this",
             [&](int count) { options.check.tolerated_errors = static_cast<uint16_t>(count); });
  command.add_flag("--no-counters", options.no_counters, "Do not read the live error counters");
  add_fabric_options(command, options);
  add_extent_options(command, options);
  command.get_option("FILE")->excludes("--start", "--hops", "--no-counters");
}

void add_diff_arguments(CLI::App& command, Options& options) {
  add_name(command, "BEFORE", options.first, "",
           "A snapshot, ibnetdiscover's or iblinkinfo's output, or an ibsim file")
      ->required();
  add_name(command, "AFTER", options.second, "", "Another (default: the live subnet)");
  command.add_flag("--json", options.json, "Print the differences as JSON");
  add_fabric_options(command, options);
}

void add_top_arguments(CLI::App& command, Options& options) {
  const auto check_interval = [](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    return seconds >= 0.01 && seconds <= 3600 ? "" : "is not between 0.01 and 3600 seconds";
  };
  command.add_option("--interval", options.interval, "Pause between the readings (default: 5)")
      ->check(check_interval)
      ->type_name("SECONDS");
  add_number(command, "-n,--count", 1, mgmt::kMaxPorts, options.count, "Ports in each list",
             [&](int count) { options.count = count; });
  command.add_flag("--json", options.json, "Print the lists as JSON");
  add_fabric_options(command, options);
  add_extent_options(command, options);
}

void add_path_arguments(CLI::App& command, Options& options) {
  add_name(command, "FROM", options.first, "", "A host name, description, LID or GUID")->required();
  add_name(command, "TO", options.second, "", "Another")->required();
  add_name(command, "--before", options.before, "FILE",
           "An earlier topology, which knows the hosts that are unreachable now");
  add_fabric_options(command, options);
}

struct TopoCommand {
  const char* name;
  const char* help;
  const char* examples;
  void (*add_arguments)(CLI::App&, Options&);
  int (*run)(const Options&);
};

constexpr TopoCommand kTopoCommands[] = {
    {"scan", "Discover the subnet",
     "  weft topo scan --output monday.json\n"
     "  weft topo scan -C mlx5_1 --format slurm >topology.conf\n",
     add_scan_arguments, topo::scan},
    {"show", "Summarize, convert or draw a saved topology",
     "  weft topo show monday.json --output fabric.svg\n"
     "  ibnetdiscover | weft topo show -\n",
     add_show_arguments, topo::show},
    {"check", "Find missing cables and switches, slow links, errors and bad addresses",
     "  weft topo check --tolerate 10\n"
     "  weft topo check --known accepted.json\n"
     "  weft topo check ibnetdiscover.txt\n",
     add_check_arguments, topo::check},
    {"diff", "List what was lost, added, moved or degraded",
     "  weft topo diff monday.json\n"
     "  weft topo diff monday.json friday.json\n",
     add_diff_arguments, topo::diff},
    {"top", "List the busiest, the most congested and the most erroring links",
     "  weft topo top\n"
     "  weft topo top --interval 60 --count 3 --json\n",
     add_top_arguments, topo::top},
    {"path", "Show the route from one port to another, hop by hop",
     "  weft topo path node01 node57\n"
     "  weft topo path 'node01 mlx5_1' 212\n",
     add_path_arguments, topo::path},
};

constexpr const char* kTopoStatuses =
    "\nExit status: 0 if all is well, 1 for findings or an incomplete scan, 2 for a failure.\n";

}  // namespace

void add_topo_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<Options>();
  CLI::App& parent = *app.add_subcommand("topo", "Scan, check and draw an InfiniBand subnet");
  parent.require_subcommand(1);
  std::string examples = "Examples:\n";
  for (const TopoCommand& each : kTopoCommands) {
    CLI::App& command = *parent.add_subcommand(each.name, each.help);
    each.add_arguments(command, *options);
    add_name(command, "--node-name-map", options->name_map, "FILE",
             "Rename nodes by lines of: 0xGUID \"name\"");
    command.footer(std::string("Examples:\n") + each.examples + kTopoStatuses);
    command.callback(
        [&action, &each, options] { action = [&each, options] { return each.run(*options); }; });
    examples += each.examples;
  }
  parent.footer(examples + kTopoStatuses);
}

}  // namespace weft::tools
