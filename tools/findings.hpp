// What a check has to say. `weft doctor` shows every finding, and the other commands only trouble.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "terminal.hpp"

namespace weft::tools {

// With a warning a job runs, but not as well as it could or not as asked. With a problem it fails.
enum class Level { kOk, kNote, kWarning, kProblem };

struct Finding {
  Level level;
  std::string check;
  std::string message;
  std::string cure;
};

using Findings = std::vector<Finding>;

inline bool has_problem(const Findings& findings) {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& finding) { return finding.level == Level::kProblem; });
}

// Prints the warnings, up to the first problem, which it throws.
inline void heed(const Findings& findings) {
  for (const Finding& finding : findings) {
    const std::string text = finding.message + ". " + finding.cure;
    if (finding.level == Level::kProblem) throw std::runtime_error(text);
    if (finding.level == Level::kWarning) print_warning("warning", text);
  }
}

}  // namespace weft::tools
