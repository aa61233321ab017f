// What `weft stat` prints.
#pragma once

#include <map>
#include <ostream>

#include "query.hpp"

namespace weft::tools::stat {

struct Report {
  struct Owner {
    pid_t pid;
    std::optional<int> rank;
  };

  // `only` leaves the other processes out, but they still give peers their names.
  Report(std::vector<Process> all, std::optional<pid_t> only);

  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  std::vector<Process> processes;
  std::map<std::string, Owner> owners;  // by address
};

// With an earlier report, it adds rates.
void write_text(std::ostream& out, const Report& report, const Report* earlier);
// On one line.
void write_json(std::ostream& out, const Report& report);

}  // namespace weft::tools::stat
