#include "job_report.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <vector>

#include "../stat/query.hpp"
#include "../terminal.hpp"
#include "util/fd.hpp"

namespace weft::tools {
namespace {

using stat_wire::Record;

struct Job {
  std::map<std::pair<int64_t, uint64_t>, Record> endpoints;  // the last word of each
  std::map<std::string, size_t> connections;                 // by device
  std::map<std::string, std::set<int64_t>> slow_paths;       // with the processes that took them
  bool has_other_version = false;
};

Job read_job(const std::string& file) {
  Job job;
  std::ifstream in(file, std::ios::binary);
  for (Record record{}; in.read(reinterpret_cast<char*>(&record), sizeof record);) {
    job.has_other_version = record.version != stat_wire::kVersion;
    if (job.has_other_version) break;
    const std::string text = stat::text_of(record.text);
    if (record.kind == Record::Kind::kConnected) {
      ++job.connections[text];
    } else if (record.kind == Record::Kind::kSlowPath) {
      job.slow_paths[text].insert(record.process);
    } else {
      job.endpoints[{record.process, record.id}] = record;
    }
  }
  return job;
}

std::string processes(size_t count) {
  return fmt::format("{} process{}", count, count == 1 ? "" : "es");
}

// Each transfer counts where it was posted. Receives are left out, as they would count it again.
std::vector<std::string> describe_traffic(const Job& job) {
  using Counters = fi_weft_counters;
  constexpr std::pair<const char*, fi_weft_traffic Counters::*> kProtocols[] = {
      {"inline", &Counters::sent_inline},
      {"eager", &Counters::sent_eager},
      {"rendezvous", &Counters::sent_rendezvous},
      {"writes", &Counters::writes},
      {"reads", &Counters::reads},
      {"atomics", &Counters::atomics}};
  std::map<std::pair<std::string, size_t>, fi_weft_traffic> totals;
  std::map<std::string, std::pair<uint64_t, uint64_t>> ports;
  for (const auto& [name, endpoint] : job.endpoints) {
    for (size_t i = 0; i < std::size(kProtocols); ++i) {
      const fi_weft_traffic& traffic = endpoint.counters.*kProtocols[i].second;
      if (traffic.messages == 0) continue;
      fi_weft_traffic& total = totals[{stat::text_of(endpoint.text), i}];
      total = {total.messages + traffic.messages, total.bytes + traffic.bytes};
    }
    for (const stat_wire::Port& port : endpoint.ports) {
      if (port.bytes_in + port.bytes_out == 0) continue;
      auto& [in, out] = ports[fmt::format("{} port {}", stat::text_of(port.device), port.number)];
      in += port.bytes_in, out += port.bytes_out;
    }
  }
  std::vector<std::string> lines;
  lines.reserve(totals.size() + ports.size());
  for (const auto& [where, total] : totals) {
    lines.push_back(fmt::format("{:<12} {:<10} {:>12} transfers {:>16} bytes", where.first,
                                kProtocols[where.second].first, total.messages, total.bytes));
  }
  for (const auto& [port, bytes] : ports) {
    lines.push_back(
        fmt::format("{}: large transfers {} bytes in, {} out", port, bytes.first, bytes.second));
  }
  return lines;
}

std::string describe_connections(const Job& job) {
  uint64_t reconnections = 0;
  uint64_t errors = 0;
  for (const auto& [name, endpoint] : job.endpoints)
    reconnections += endpoint.counters.reconnections, errors += endpoint.counters.errors;
  std::string line;
  for (const auto& [device, count] : job.connections)
    line += fmt::format("connections over {} {}, ", device, count);
  return line + fmt::format("reconnections {}, errors {}", reconnections, errors);
}

}  // namespace

JobReport::JobReport()
    : file_(std::filesystem::absolute(std::filesystem::temp_directory_path() /
                                      "weft-report-XXXXXX")) {
  const Fd made(mkstemp(file_.data()), "cannot make a file for the report");
}

JobReport::~JobReport() { unlink(file_.c_str()); }

std::string JobReport::summary() const {
  const Job job = read_job(file_);
  if (job.has_other_version)
    return "weft: the job ran another version of weft: for a report, use that version's command\n";
  if (job.endpoints.empty()) {
    return "weft: no transfer went through weft, as no process on this host opened an endpoint.\n"
           "  The ranks may all have run on other hosts, or the program may use another "
           "transport.\n"
           "  Run `weft doctor`, and look at FI_LOG_LEVEL=info FI_LOG_PROV=weft for declined "
           "hints.\n";
  }
  std::set<int64_t> all;
  std::set<int64_t> uncounted;
  bool has_received = false;
  for (const auto& [name, endpoint] : job.endpoints) {
    all.insert(endpoint.process);
    if (endpoint.kind == Record::Kind::kOpened) uncounted.insert(endpoint.process);
    has_received = has_received || endpoint.counters.received_eager.messages != 0;
  }
  std::vector<std::string> lines = describe_traffic(job);
  if (lines.empty() && uncounted.empty() && job.connections.empty() && !has_received) {
    return fmt::format(
        "weft: no transfer went through weft, though {} on this host opened it.\n"
        "  MPICH keeps the traffic within a host in its own shared memory: see --force-local.\n",
        processes(all.size()));
  }
  lines.push_back(describe_connections(job));
  if (!uncounted.empty()) {
    lines.push_back(
        fmt::format("not counted: {} that had not exited normally", processes(uncounted.size())));
  }
  for (const auto& [text, takers] : job.slow_paths)
    lines.push_back(fmt::format("slow path in {}: {}", processes(takers.size()), text));
  return fmt::format("weft: {} on this host used weft\n  {}\n", processes(all.size()),
                     fmt::join(lines, "\n  "));
}

}  // namespace weft::tools
