// The `weft` command.
#include <cerrno>
#include <iostream>
#include <system_error>

#include "commands.hpp"
#include "terminal.hpp"

namespace weft::tools {
namespace {

// The innermost command that was named, whose help is the one that is wanted.
const CLI::App& chosen_command(const CLI::App& app, std::string& words) {
  words += app.get_name() + ' ';
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app : chosen_command(*chosen[0], words);
}

int refuse_usage(const CLI::App& app, std::string cause) {
  std::string words;
  const CLI::App& command = chosen_command(app, words);
  const std::vector<std::string> unknown = command.remaining();
  if (!unknown.empty()) cause = "unexpected argument: " + unknown[0];
  print_error(cause + " (see `" + words + "--help`)");
  return kFailed;
}

int run(int argc, char** argv) {
  CLI::App app("Tools for weft, the libfabric provider, and for the fabric under it", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(1);
  Action action;
  const std::span<char*> command = command_to_run({argv, argv + argc});
  add_doctor_command(app, action);
  add_run_command(app, action, command);
  add_bench_command(app, action);
  add_stat_command(app, action);
#ifdef WEFT_HAS_MGMT
  add_topo_command(app, action);
#endif
  app.footer(
      "Examples:\n"
      "  weft doctor                       see whether a job can run here, or why not\n"
      "  weft run mpirun -np 2 ./program   run an MPI job over weft\n"
      "  weft stat                         see what a running job is waiting for\n"
      "  weft bench --help                 more on one command\n");
  try {
    app.parse(argc - static_cast<int>(command.size()), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse_usage(app, error.what());
  }
  const int status = action();
  if (!std::cout.flush()) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
  return status;
}

}  // namespace
}  // namespace weft::tools

int main(int argc, char** argv) {
  try {
    return weft::tools::run(argc, argv);
  } catch (const std::exception& error) {
    weft::tools::print_error(error.what());
    return weft::tools::kFailed;
  }
}
