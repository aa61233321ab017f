// `weft stat`
#include <fmt/core.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "../commands.hpp"
#include "../terminal.hpp"
#include "report.hpp"

namespace weft::tools {
namespace stat {
namespace {

struct Options {
  std::optional<pid_t> pid;
  double every = 0;
  bool json = false;
};

std::string why_nothing(std::optional<pid_t> pid) {
  if (!pid) return "no process of yours is using weft here";
  if (kill(*pid, 0) != 0 && errno == ESRCH) return fmt::format("there is no process {}", *pid);
  return fmt::format("process {} is not using weft, or is in another network namespace", *pid);
}

// Goes on until there is nothing left to show.
int show(const Options& options) {
  for (std::optional<Report> earlier;;
       std::this_thread::sleep_for(std::chrono::duration<double>(options.every))) {
    Report report(ask_processes(options.pid), options.pid);
    if (report.processes.empty()) {
      if (!earlier) print_error(why_nothing(options.pid));
      return earlier ? kAllWell : kFoundSomething;
    }
    if (earlier && !options.json) std::cout << '\n';
    options.json ? write_json(std::cout, report)
                 : write_text(std::cout, report, earlier ? &*earlier : nullptr);
    const auto answered = [](const Process& process) { return process.problem.empty(); };
    if (options.every == 0 || !std::cout.flush()) {
      return std::ranges::all_of(report.processes, answered) ? kAllWell : kFoundSomething;
    }
    earlier = std::move(report);
  }
}

}  // namespace
}  // namespace stat

void add_stat_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<stat::Options>();
  CLI::App& command = *app.add_subcommand("stat", "Show running endpoints, and what they wait for");
  command.add_option("PID", options->pid, "One process. By default, all of yours on this host")
      ->check(CLI::Range(1, INT_MAX).description(""));
  command.add_option("--every", options->every, "Repeat, with rates, until the processes end")
      ->type_name("SECONDS")
      ->check([](const std::string& text) {
        const double seconds = std::atof(text.c_str());
        return seconds >= 0.1 && seconds <= 86400 ? "" : "must be from 0.1 to 86400";
      });
  command.add_flag("--json", options->json, "Print each report as one line of JSON");
  command.footer(
      "Examples:\n"
      "  weft stat                   which rank of a hung job waits for which\n"
      "  weft stat --every 1 4242    watch one process's traffic\n"
      "\nExit status: 1 if there is no such process, or one does not answer.\n");
  command.callback([&action, options] { action = [options] { return stat::show(*options); }; });
}

}  // namespace weft::tools
