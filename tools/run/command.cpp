// `weft run`. Unless it has to report, it becomes the command.
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <iostream>

#include "../commands.hpp"
#include "../fabric/survey.hpp"
#include "../mpi.hpp"
#include "job_report.hpp"
#include "settings.hpp"
#include "supervise.hpp"

namespace weft::tools {
namespace {

// As env(1) has them.
constexpr int kNotStarted = 125;
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

std::string shell_quoted(const std::string& word) {
  return "'" + CLI::detail::find_and_replace(word, "'", R"('\'')") + "'";
}

// That no device is offered is no obstacle: the ranks may run on other hosts.
Variables checked_settings(std::span<char*> words, JobOptions options) {
  const std::vector<std::string> command(words.begin(), words.end());
  const Survey survey = take_survey();
  heed(check_software(survey));
  if (!command.empty()) heed(check_launcher(command[0]));
  options.has_intel_mpi = may_use_intel_mpi(command.empty() ? "" : command[0]);
  return job_settings(options.as_rxm ? select_as_rxm(survey.plugin) : survey.plugin.selection,
                      command, options);
}

int print_settings(const Variables& settings) {
  for (const auto& [name, value] : settings) {
    std::cout << fmt::format("export {}={}\n", name, shell_quoted(value));
  }
  return kAllWell;
}

// `command` is the tail of argv, and so is followed by a null pointer.
int become(std::span<char*> command, const Variables& settings) {
  set_variables(settings);
  execvp(command[0], command.data());
  const int error = errno;
  print_error(fmt::format("cannot run '{}': {}", command[0], std::strerror(error)));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

int run_and_report(std::span<char*> command, const JobOptions& options) {
  const JobReport report;
  set_variables({{"FI_WEFT_REPORT", report.file()}});
  const Variables settings = checked_settings(command, options);
  const int status = supervise([&] { return become(command, settings); });
  std::cerr << report.summary();
  return status;
}

struct RunOptions : JobOptions {
  bool print = false;
  bool report = false;
};

int run_job(const RunOptions& options, std::span<char*> command) {
  try {
    if (options.report) return run_and_report(command, options);
    const Variables settings = checked_settings(command, options);
    return options.print ? print_settings(settings) : become(command, settings);
  } catch (const std::exception& error) {
    print_error(error.what());
    return kNotStarted;
  }
}

}  // namespace

// No option of `weft run` takes a value.
std::span<char*> command_to_run(std::span<char*> arguments) {
  if (arguments.size() < 2 || std::string_view(arguments[1]) != "run") return {};
  size_t start = 2;
  while (start < arguments.size() && arguments[start][0] == '-') {
    if (std::string_view(arguments[start++]) == "--") break;
  }
  return arguments.subspan(start);
}

void add_run_command(CLI::App& app, Action& action, std::span<char*> command) {
  CLI::App& run = *app.add_subcommand("run", "Run an MPI job or a libfabric program over weft");
  const auto options = std::make_shared<RunOptions>();
  CLI::Option* print = run.add_flag("--print", options->print,
                                    "Print the settings as shell commands, and run nothing");
  run.add_flag("--report", options->report, "End with what weft did for the job on this host")
      ->excludes(print);
  run.add_flag("--force-local", options->force_local,
               "Take MPICH's traffic within a host too; each rank then seems alone on its host");
  run.add_flag("--as-rxm", options->as_rxm,
               "Also answer to the name verbs;ofi_rxm, as Mercury needs");
  run.add_option("COMMAND", "A launcher, program or script, and its arguments")->type_name("...");
  run.footer(
      "Examples:\n"
      "  weft run mpirun -np 2 ./program\n"
      "  weft run --report mpirun -np 2 ./program\n"
      "  FI_WEFT_DEVICE=mlx5_0 weft run ./job.sh\n"
      "  eval \"$(weft run --print)\"\n"
      "\nExit status: the command's, or 125 if weft cannot be used, 126 if the command cannot be\n"
      "executed, 127 if it is not found.\n");
  run.callback([&action, options, command] {
    if (command.empty() && !options->print) throw CLI::RequiredError("COMMAND");
    action = [options, command] { return run_job(*options, command); };
  });
}

}  // namespace weft::tools
