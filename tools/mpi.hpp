// Which MPI a launcher belongs to, and whether that MPI can use libfabric.
#pragma once

#include <string>

#include "findings.hpp"

namespace weft::tools {

// On the first mpirun or mpiexec in PATH.
Finding check_installed_mpi();

// A problem if `program` is the launcher of an MPICH that has no use for libfabric, and so would
// ignore its settings. Open MPI stops by itself when it lacks a component that is named.
Findings check_launcher(const std::string& program);

}  // namespace weft::tools
