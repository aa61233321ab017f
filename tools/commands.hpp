// The subcommands of `weft`. Each has a file or folder, and a function here that main() calls.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <span>

namespace weft::tools {

// Returns the exit status, or throws with the cause of a failure.
using Action = std::function<int()>;

// Each adds its options to `app`, and sets `action` when the command line selects it.
void add_doctor_command(CLI::App& app, Action& action);
void add_run_command(CLI::App& app, Action& action, std::span<char*> command);
void add_bench_command(CLI::App& app, Action& action);
void add_stat_command(CLI::App& app, Action& action);
void add_topo_command(CLI::App& app, Action& action);

// The words at the end of `arguments` that `weft run` is to execute, which no parser may touch.
std::span<char*> command_to_run(std::span<char*> arguments);

// An empty name, as an unset shell variable gives, must not pass for none.
inline CLI::Option* add_name(CLI::App& command, const std::string& names, std::string& value,
                             const std::string& type, const std::string& help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  return command.add_option(names, value, help)->type_name(type)->check(not_empty);
}

}  // namespace weft::tools
