// What `weft bench` measures, and the forms in which it is written.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "fabtests/harness/case.hpp"

namespace weft::tools::bench {

struct Row {
  size_t bytes = 0;
  double latency_us = 0;
  double messages_per_second = 0;

  double megabytes_per_second() const {
    return static_cast<double>(bytes) * messages_per_second / 1e6;
  }
};

struct Results {
  std::string device;
  bool all_ports = false;
  bool two_hosts = false;
  std::string memory;     // as --memory takes it
  std::vector<Row> rows;  // in rising order of size

  std::string title() const;
};

// Over options.domain alone, or else the first device. Throws with the cause of a failure.
Results measure(fabtests::Options options, bool all_ports, bool always_show_progress);

// Such as 512, 4K or 1M.
std::string size_text(size_t bytes);

void write_table(std::ostream& out, const Results& results);
void write_csv(std::ostream& out, const Results& results);
void write_json(std::ostream& out, const Results& results);
void write_plot(std::ostream& out, const Results& results);

}  // namespace weft::tools::bench
