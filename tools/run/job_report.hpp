// `weft run --report`: the file in which a job's processes leave their counters, and its summary.
#pragma once

#include <string>

namespace weft::tools {

class JobReport {
 public:
  JobReport();
  JobReport(const JobReport&) = delete;
  JobReport& operator=(const JobReport&) = delete;
  ~JobReport();

  const std::string& file() const noexcept { return file_; }
  std::string summary() const;

 private:
  std::string file_;
};

}  // namespace weft::tools
