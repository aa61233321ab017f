// Work that may crash or hang, or that starts libfabric, runs in processes of its own: a forked
// child cannot use the RDMA devices that its parent opened.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "../environment.hpp"
#include "fabtests/harness/runner.hpp"

namespace weft::tools {

struct Ending {
  bool succeeded = false;
  std::string report;  // the line that the work gave to fabtests::report(), or why it failed
  std::string output;  // all that it wrote to stdout and stderr

  // What the plug-in logged, each once.
  std::vector<std::string> warnings() const;
  // These two need FI_LOG_LEVEL=info.
  std::vector<std::string> slow_paths() const;
  std::vector<std::string> ports() const;
};

// Runs the body of `work` with `variables` set and the plug-in's warnings turned on. Two hosts
// must agree on its name.
Ending run_isolated(const fabtests::Options& options, const Variables& variables,
                    const fabtests::Case& work);

// The same, for one process.
Ending run_isolated(const Variables& variables, const std::function<void()>& work);

}  // namespace weft::tools
