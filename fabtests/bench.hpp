// Latency, message rate and bandwidth of tagged messages on FI_EP_RDM.
#pragma once

#include "fabtests/harness/case.hpp"

namespace weft::fabtests {

// Prints one row for each size. Returns the program's exit status.
int run_benchmark(const Options& options);

}  // namespace weft::fabtests
