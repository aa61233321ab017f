// Latency, message rate and bandwidth of tagged messages on FI_EP_RDM.
#pragma once

#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {

// Both sides call these two, and get the same answer: the seconds that one message takes by the
// client's clock. For latency that is half a round trip, and otherwise its share of a stream.
void prepare_to_measure(const Link& link);
double seconds_per_message(const Link& link, Benchmark benchmark, size_t size);

// Prints one row for each size. Returns the program's exit status.
int run_benchmark(const Options& options);

}  // namespace weft::fabtests
