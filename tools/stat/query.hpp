// Asking running processes about their endpoints.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "mpi_process.hpp"
#include "util/stat_wire.hpp"

namespace weft::tools::stat {

struct Endpoint {
  stat_wire::Answer answer;
  bool progressing;  // it has listed its waits since it was first asked
};

struct Process {
  pid_t pid;
  std::string command;
  MpiProcess mpi;
  std::string problem;  // why it has no endpoints to show, if anything went wrong
  std::vector<Endpoint> endpoints;
};

// This user's processes that have a fabric of weft's open, by id. `wanted` is also asked if it is
// another user's, so that it can refuse.
std::vector<Process> ask_processes(std::optional<pid_t> wanted);

// A name that a process has sent, fit for a terminal.
std::string text_of(std::span<const char> name);

}  // namespace weft::tools::stat
