// The variables that make Open MPI 4 and 5, MPICH, Intel MPI and plain libfabric programs use weft.
// Each of them ignores those of the others, so the command may be a script that starts any.
#pragma once

#include <string>
#include <vector>

#include "../environment.hpp"

namespace weft::tools {

struct JobOptions {
  // MPICH cannot give weft the messages within a host, and still tell the ranks that they share
  // one.
  bool force_local = false;
  bool as_rxm = false;
  bool has_intel_mpi = false;
};

// Warns of each variable of the user's that it has to replace. Throws if a launcher's option in
// `command`, which would win over the environment, leads away from weft.
Variables job_settings(const Variables& selection, const std::vector<std::string>& command,
                       const JobOptions& job);

}  // namespace weft::tools
