// The subcommands of `weft`. Each has a file or folder, and a function here that main() calls.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

namespace weft::tools {

// Returns the exit status, or throws with the cause of a failure.
using Action = std::function<int()>;

// Each adds its options to `app`, and sets `action` when the command line selects it.
void add_topo_command(CLI::App& app, Action& action);

}  // namespace weft::tools
