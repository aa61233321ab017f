// The variables that make Open MPI 4 and 5, MPICH and plain libfabric programs use weft. Each of
// them ignores those of the others, so the command may be a script that starts any.
#pragma once

#include <string>
#include <vector>

#include "../environment.hpp"

namespace weft::tools {

// Who carries the messages between two ranks of one host, under an MPI that cannot give them to
// weft and still tell the program that the ranks share a host. MPICH is one.
enum class LocalTraffic { kKeepLocality, kForceThroughWeft };

// Warns of each variable of the user's that it has to replace. Throws if a launcher's option in
// `command`, which would win over the environment, leads away from weft.
Variables job_settings(const Variables& selection, const std::vector<std::string>& command,
                       LocalTraffic local);

}  // namespace weft::tools
