// Which MPI a launcher belongs to, and whether that MPI can use libfabric.
#pragma once

#include <string>

#include "fabric/survey.hpp"
#include "findings.hpp"

namespace weft::tools {

// On the first mpirun or mpiexec in PATH, and on whether weft works in the libfabric that it loads.
Findings check_installed_mpi(const Survey& survey);

// Whether the program, or an MPI that it may start, is Intel's.
bool may_use_intel_mpi(const std::string& program);

// A problem if `program` is the launcher of an MPICH that has no use for libfabric, and so would
// ignore its settings. Open MPI stops by itself when it lacks a component that is named.
Findings check_launcher(const std::string& program);

}  // namespace weft::tools
