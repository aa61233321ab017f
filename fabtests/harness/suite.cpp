// Case selection, and the report that scripts read.
#include <fmt/core.h>
#include <fnmatch.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "fabtests/harness/runner.hpp"

namespace weft::fabtests {
namespace {

struct Tally {
  unsigned passed = 0;
  unsigned failed = 0;
  unsigned skipped = 0;

  const char* count(Outcome outcome, bool no_skips) {
    if (outcome == Outcome::passed) {
      ++passed;
      return "passed";
    }
    if (outcome == Outcome::skipped && !no_skips) {
      ++skipped;
      return "skipped";
    }
    ++failed;
    return "FAILED";
  }
};

bool matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool selected(const Options& options, const Case& test) {
  return (options.only.empty() || matches(options.only, test.name)) &&
         !matches(options.skip, test.name) && test.traits.needs_size <= options.max_size;
}

// libfabric takes a tenth of a second to load its providers, which is more than most cases need,
// so they inherit that work. But some providers open RDMA devices as they load, and a process
// cannot use a device that its parent opened.
void load_providers_once() {
  if (access("/sys/class/infiniband_verbs", F_OK) == 0) return;
  fi_param* parameters = nullptr;
  int count = 0;
  if (fi_getparams(&parameters, &count) == 0) fi_freeparams(parameters);
}

}  // namespace

int run_suite(const Options& options, std::vector<Case> cases) {
  std::erase_if(cases, [&](const Case& test) { return !selected(options, test); });
  std::string names;
  for (const Case& test : cases) names += test.name + '\n';
  if (options.list) {
    fmt::print("{}", names);
    return 0;
  }

  load_providers_once();
  Runner runner(options, fmt::format("{}{} {}", names, options.max_size, options.no_skips));
  Tally tally;
  for (const Case& test : cases) {
    const double start = now_seconds();
    const Verdict verdict = runner.run(test);
    fmt::print("{:<7} {:<36} {:6.2f} s{}{}\n", tally.count(verdict.outcome, options.no_skips),
               test.name, now_seconds() - start, verdict.reason.empty() ? "" : "  ",
               verdict.reason);
    std::fflush(stdout);
  }
  fmt::print("{} passed, {} failed, {} skipped\n", tally.passed, tally.failed, tally.skipped);
  return tally.failed == 0 && tally.passed > 0 ? 0 : 1;
}

}  // namespace weft::fabtests
