// Runs each case in fresh processes. The runner itself never calls into libfabric.
#pragma once

#include <string>
#include <vector>

#include "fabtests/harness/case.hpp"

namespace weft::fabtests {

struct Verdict {
  Outcome outcome;
  std::string reason;
};

class Runner {
 public:
  // With --listen or --connect, meets the other host and checks that it has the same `plan`.
  Runner(const Options& options, const std::string& plan);

  // The outcome is never `abandoned`, and is the same on both hosts.
  Verdict run(const Case& test);

 private:
  Verdict run_here(const Case& test) const;
  Verdict run_across_hosts(const Case& test);
  Channel meet() const;

  const Options& options_;
  Descriptor listener_;
  Channel control_;
};

// Selects from `cases`, runs them and prints the results. Returns the program's exit status.
int run_suite(const Options& options, std::vector<Case> cases);

}  // namespace weft::fabtests
