#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "../fabric/survey.hpp"
#include "results.hpp"

namespace weft::tools::bench {

std::string Results::title() const {
  return fmt::format("weft {} on {}{}{}, {}{}", WEFT_VERSION, printable(device),
                     all_ports ? " and the other ports" : "",
                     device.starts_with("soft") ? " (software, not a NIC)" : "",
                     two_hosts ? "between two hosts" : "within one host",
                     memory == "host" ? "" : ", in " + memory + " memory");
}

std::string size_text(size_t bytes) {
  for (const auto& [shift, suffix] : {std::pair(30, 'G'), {20, 'M'}, {10, 'K'}}) {
    const size_t units = bytes >> shift;
    if (units != 0 && units << shift == bytes) return fmt::format("{}{}", units, suffix);
  }
  return std::to_string(bytes);
}

void write_table(std::ostream& out, const Results& results) {
  out << results.title() << "\n\n";
  out << fmt::format("{:>10} {:>14} {:>14} {:>18}\n", "Bytes", "Latency (us)", "Rate (msg/s)",
                     "Bandwidth (MB/s)");
  for (const Row& row : results.rows) {
    out << fmt::format("{:>10} {:>14.3f} {:>14.0f} {:>18.1f}\n", size_text(row.bytes),
                       row.latency_us, row.messages_per_second, row.megabytes_per_second());
  }
}

void write_csv(std::ostream& out, const Results& results) {
  out << "bytes,latency_us,messages_per_second,megabytes_per_second\n";
  for (const Row& row : results.rows) {
    out << fmt::format("{},{:.6g},{:.6g},{:.6g}\n", row.bytes, row.latency_us,
                       row.messages_per_second, row.megabytes_per_second());
  }
}

void write_json(std::ostream& out, const Results& results) {
  nlohmann::ordered_json report{{"version", WEFT_VERSION},
                                {"device", printable(results.device)},
                                {"all_ports", results.all_ports},
                                {"hosts", results.two_hosts ? 2 : 1},
                                {"memory", results.memory}};
  for (const Row& row : results.rows) {
    report["results"].push_back({{"bytes", row.bytes},
                                 {"latency_us", row.latency_us},
                                 {"messages_per_second", row.messages_per_second},
                                 {"megabytes_per_second", row.megabytes_per_second()}});
  }
  out << report.dump(2) << '\n';
}

}  // namespace weft::tools::bench
