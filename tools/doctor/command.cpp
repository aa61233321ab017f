// `weft doctor`: the order of its checks, and its two reports.
#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "../commands.hpp"
#include "../mpi.hpp"
#include "checks.hpp"

namespace weft::tools {
namespace doctor {
namespace {

struct Options {
  bool json = false;
  bool no_subnet = false;
};

constexpr const char* kLevelNames[] = {"ok", "note", "warning", "problem"};

const char* name_of(Level level) { return kLevelNames[static_cast<int>(level)]; }

void print_finding(const Finding& finding) {
  const std::string level = fmt::format("{:<8}", name_of(finding.level));
  const Colour colour = finding.level == Level::kProblem   ? Colour::kRed
                        : finding.level == Level::kWarning ? Colour::kYellow
                                                           : Colour::kGreen;
  std::cout << fmt::format("{}{:<12}{}\n", coloured(stdout, colour, level), finding.check,
                           printable(finding.message));
  if (!finding.cure.empty()) std::cout << fmt::format("{:20}{}\n", "", printable(finding.cure));
  std::cout.flush();
}

void print_json(const Findings& findings) {
  nlohmann::ordered_json report{{"version", WEFT_VERSION}, {"can_run", !has_problem(findings)}};
  for (const Finding& finding : findings) {
    report["findings"].push_back({{"level", name_of(finding.level)},
                                  {"check", finding.check},
                                  {"message", printable(finding.message)},
                                  {"cure", printable(finding.cure)}});
  }
  std::cout << report.dump(2) << '\n';
}

// Each batch is shown as soon as it is known, since a scan or a failing transfer takes a while.
void examine([[maybe_unused]] const Options& options,
             const std::function<void(const Findings&)>& show) {
  const Survey survey = take_survey();
  const Findings software = check_software(survey);
  const std::vector<Port> ports = read_ports();
  show(software);
  if (!has_problem(software)) show(check_ports(ports, survey));
#ifdef WEFT_HAS_MGMT
  if (survey.offers.size() > 1) show(check_port_choice(survey));
  for (const Port& port : ports) {
    if (!options.no_subnet) show(check_subnet(port));
  }
#endif
  show(check_host(!ports.empty()));
  show(check_installed_mpi(survey));
  const Findings transfers = check_transfers(survey);
  show(transfers);
  if (!has_problem(software) && !has_problem(transfers)) show(check_gpu(survey));
}

int diagnose(const Options& options) {
  Findings all;
  examine(options, [&](const Findings& findings) {
    all.insert(all.end(), findings.begin(), findings.end());
    if (!options.json) std::for_each(findings.begin(), findings.end(), print_finding);
  });
  if (options.json) {
    print_json(all);
  } else if (has_problem(all)) {
    std::cout << "\nMend the problems above before you start a job.\n";
  } else {
    std::cout << "\nA job can run. Start it with: weft run COMMAND\n";
  }
  return has_problem(all) ? kFoundSomething : kAllWell;
}

}  // namespace
}  // namespace doctor

void add_doctor_command(CLI::App& app, Action& action) {
  const auto options = std::make_shared<doctor::Options>();
  CLI::App& command = *app.add_subcommand("doctor", "Check that a job can run, or say why not");
  command.add_flag("--json", options->json, "Print the findings as JSON");
  command.add_flag("--no-subnet", options->no_subnet, "Do not scan the InfiniBand subnet");
  command.footer(
      "Examples:\n"
      "  weft doctor\n"
      "  srun -N 4 weft doctor --no-subnet --json\n"
      "\nExit status: 0 if a job can run, 1 if there is a problem, 2 for a failure.\n");
  command.callback(
      [&action, options] { action = [options] { return doctor::diagnose(*options); }; });
}

}  // namespace weft::tools
