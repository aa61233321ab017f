#include "report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace weft::tools::stat {
namespace {

using stat_wire::Answer;
using stat_wire::Wait;
using Counters = fi_weft_counters;

template <class T>
struct Field {
  const char* name;
  T Counters::*member;
};

constexpr Field<fi_weft_traffic> kTraffic[] = {
    {"sent_inline", &Counters::sent_inline},
    {"sent_eager", &Counters::sent_eager},
    {"sent_rendezvous", &Counters::sent_rendezvous},
    {"received_eager", &Counters::received_eager},
    {"received_rendezvous", &Counters::received_rendezvous},
    {"writes", &Counters::writes},
    {"reads", &Counters::reads},
    {"atomics", &Counters::atomics}};

constexpr Field<uint64_t> kNumbers[] = {{"connections", &Counters::connections},
                                        {"posted_receives", &Counters::posted_receives},
                                        {"unexpected_messages", &Counters::unexpected_messages},
                                        {"unexpected_bytes", &Counters::unexpected_bytes},
                                        {"credit_stalls", &Counters::credit_stalls},
                                        {"errors", &Counters::errors},
                                        {"cache_hits", &Counters::cache_hits},
                                        {"cache_misses", &Counters::cache_misses},
                                        {"reconnections", &Counters::reconnections},
                                        {"resent_packets", &Counters::resent_packets}};

struct Wording {
  const char* key;
  const char* subject;
  const char* awaited;  // the peer follows
  bool has_tag;
};

// By Wait::Kind.
constexpr Wording kWordings[] = {
    {"connection", "operation", "a connection to", false},
    {"credits", "operation", "credits from", false},
    {"queue", "operation", "earlier operations to", false},
    {"answer", "send", "a receive at", true},
    {"reply", "operation", "a reply from", false},
    {"device", "operation", "the device to reach", false},
    {"receive", "receive", "a message from", false},
    {"tagged_receive", "tagged receive", "a message from", true},
    {"unexpected", "message", "a receive here, sent by", false},
    {"tagged_unexpected", "tagged message", "a receive here, sent by", true}};

const Wording& wording_of(const Wait& wait) {
  const auto index = static_cast<size_t>(wait.kind);
  if (index >= std::size(kWordings)) throw std::runtime_error("a process sent a malformed answer");
  return kWordings[index];
}

std::span<const Wait> waits_of(const Endpoint& endpoint) {
  const Answer& answer = endpoint.answer;
  return {answer.waits.data(),
          endpoint.progressing ? std::min(answer.wait_count, answer.waits.size()) : 0};
}

std::span<const stat_wire::Port> ports_of(const Answer& answer) {
  return {answer.ports.data(), std::min(answer.port_count, answer.ports.size())};
}

std::string rank_suffix(std::optional<int> rank) {
  return rank ? fmt::format(", rank {}", *rank) : "";
}

// Both layouts have MPI's tag in the lowest bits.
bool takes_any_tag(const Wait& wait) { return (wait.ignored & 1) != 0; }

std::string describe_tag(const Wait& wait, const MpiProcess& mpi) {
  std::string text =
      fmt::format("; {}tag {:#x}", wait.count == 1 ? "" : "the oldest has ", wait.tag);
  if (const auto envelope = mpi.decode(wait.tag)) {
    text +=
        fmt::format(" ({}, communicator {})",
                    takes_any_tag(wait) ? "MPI_ANY_TAG" : fmt::format("MPI tag {}", envelope->tag),
                    envelope->communicator);
  }
  return text;
}

std::string describe_wait(const Wait& wait, const MpiProcess& mpi, const Report& report) {
  const Wording& wording = wording_of(wait);
  std::string peer = text_of(wait.peer);
  if (const auto owner = report.owners.find(peer); owner != report.owners.end()) {
    peer += fmt::format(" (process {}{})", owner->second.pid, rank_suffix(owner->second.rank));
  }
  return fmt::format("{} {}{} for {} {}{}", wait.count, wording.subject,
                     wait.count == 1 ? " waits" : "s wait", wording.awaited,
                     peer.empty() ? "any peer" : peer,
                     wording.has_tag ? describe_tag(wait, mpi) : "");
}

const Counters* counters_in(const Report* report, pid_t pid, uint64_t id) {
  if (report == nullptr) return nullptr;
  for (const Process& process : report->processes) {
    for (const Endpoint& endpoint : process.endpoints) {
      if (process.pid == pid && endpoint.answer.id == id) return &endpoint.answer.counters;
    }
  }
  return nullptr;
}

void write_traffic(std::ostream& out, const Counters& now, const Counters* before, double seconds) {
  for (const auto& field : kTraffic) {
    const fi_weft_traffic& traffic = now.*field.member;
    if (traffic.messages == 0) continue;
    std::string name = field.name;
    std::ranges::replace(name, '_', ' ');
    out << fmt::format("    {:<19} {:>12} messages {:>16} bytes", name, traffic.messages,
                       traffic.bytes);
    if (before != nullptr) {
      const fi_weft_traffic& old = before->*field.member;
      out << fmt::format(" {:>10.0f}/s {:>9.1f} MB/s",
                         static_cast<double>(traffic.messages - old.messages) / seconds,
                         static_cast<double>(traffic.bytes - old.bytes) / seconds / 1e6);
    }
    out << '\n';
  }
}

// One port alone has nothing to add, unless it is down.
void write_ports(std::ostream& out, const Answer& answer) {
  for (const stat_wire::Port& port : ports_of(answer)) {
    if (answer.port_count == 1 && port.is_up != 0) continue;
    out << fmt::format(
        "    {} port {}: {}, {} Gb/s, links {}, large transfers {} bytes in, {} out\n",
        text_of(port.device), port.number, port.is_up != 0 ? "up" : "down", port.gigabits,
        port.links, port.bytes_in, port.bytes_out);
  }
}

void write_state(std::ostream& out, const Endpoint& endpoint, const MpiProcess& mpi,
                 const Report& report) {
  const Counters& now = endpoint.answer.counters;
  out << fmt::format(
      "    connections {}, posted receives {}, unexpected {} in {} bytes\n"
      "    credit stalls {}, errors {}, cache hits {} of {}\n"
      "    reconnections {}, resent packets {}\n",
      now.connections, now.posted_receives, now.unexpected_messages, now.unexpected_bytes,
      now.credit_stalls, now.errors, now.cache_hits, now.cache_hits + now.cache_misses,
      now.reconnections, now.resent_packets);
  if (!endpoint.progressing) {
    out << "    no progress: the program is not polling this endpoint\n";
    return;
  }
  for (const Wait& wait : waits_of(endpoint))
    out << "    " << describe_wait(wait, mpi, report) << '\n';
  if (const size_t more = endpoint.answer.wait_count - waits_of(endpoint).size(); more != 0) {
    out << fmt::format("    and {} more such lines\n", more);
  }
}

nlohmann::ordered_json endpoint_json(const Endpoint& endpoint, const MpiProcess& mpi,
                                     const Report& report) {
  const Answer& answer = endpoint.answer;
  nlohmann::ordered_json json{{"id", answer.id},
                              {"type", text_of(answer.type)},
                              {"device", text_of(answer.device)},
                              {"address", text_of(answer.address)},
                              {"progressing", endpoint.progressing}};
  for (const auto& field : kTraffic) {
    const fi_weft_traffic& traffic = answer.counters.*field.member;
    json[field.name] = {{"messages", traffic.messages}, {"bytes", traffic.bytes}};
  }
  for (const auto& field : kNumbers) json[field.name] = answer.counters.*field.member;
  json["ports"] = json.array();
  for (const stat_wire::Port& port : ports_of(answer)) {
    json["ports"].push_back({{"device", text_of(port.device)},
                             {"port", port.number},
                             {"up", port.is_up != 0},
                             {"gigabits", port.gigabits},
                             {"links", port.links},
                             {"bytes_in", port.bytes_in},
                             {"bytes_out", port.bytes_out}});
  }
  json["waits"] = json.array();
  for (const Wait& wait : waits_of(endpoint)) {
    nlohmann::ordered_json& entry = json["waits"].emplace_back();
    entry = {{"kind", wording_of(wait).key}, {"count", wait.count}, {"peer", text_of(wait.peer)}};
    if (wording_of(wait).has_tag) entry["tag"] = fmt::format("{:#x}", wait.tag);
    if (const auto envelope = wording_of(wait).has_tag ? mpi.decode(wait.tag) : std::nullopt) {
      if (!takes_any_tag(wait)) entry["mpi_tag"] = envelope->tag;
      entry["communicator"] = envelope->communicator;
    }
    if (const auto owner = report.owners.find(text_of(wait.peer)); owner != report.owners.end()) {
      entry["pid"] = owner->second.pid;
      if (owner->second.rank) entry["rank"] = *owner->second.rank;
    }
  }
  return json;
}

}  // namespace

Report::Report(std::vector<Process> all, std::optional<pid_t> only) : processes(std::move(all)) {
  for (const Process& process : processes) {
    for (const Endpoint& endpoint : process.endpoints) {
      owners[text_of(endpoint.answer.address)] = {process.pid, process.mpi.rank};
    }
  }
  std::erase_if(processes, [&](const Process& process) { return only && process.pid != *only; });
}

void write_text(std::ostream& out, const Report& report, const Report* earlier) {
  const std::chrono::duration<double> span =
      report.time - (earlier != nullptr ? *earlier : report).time;
  for (const Process& process : report.processes) {
    const std::string remark = !process.problem.empty()    ? " " + process.problem
                               : process.endpoints.empty() ? " has no enabled endpoint"
                                                           : "";
    out << fmt::format("Process {} ({}{}){}\n", process.pid, process.command,
                       rank_suffix(process.mpi.rank), remark);
    for (const Endpoint& endpoint : process.endpoints) {
      const Answer& answer = endpoint.answer;
      out << fmt::format("  {} endpoint {} on {}\n", text_of(answer.type), text_of(answer.address),
                         text_of(answer.device));
      write_traffic(out, answer.counters, counters_in(earlier, process.pid, answer.id),
                    span.count());
      write_ports(out, answer);
      write_state(out, endpoint, process.mpi, report);
    }
  }
}

void write_json(std::ostream& out, const Report& report) {
  nlohmann::ordered_json processes = nlohmann::ordered_json::array();
  for (const Process& process : report.processes) {
    nlohmann::ordered_json& entry = processes.emplace_back();
    entry = {{"pid", process.pid}, {"command", process.command}, {"endpoints", entry.array()}};
    if (process.mpi.rank) entry["rank"] = *process.mpi.rank;
    if (!process.problem.empty()) entry["problem"] = process.problem;
    for (const Endpoint& endpoint : process.endpoints) {
      entry["endpoints"].push_back(endpoint_json(endpoint, process.mpi, report));
    }
  }
  out << nlohmann::ordered_json{{"version", WEFT_VERSION}, {"processes", processes}}.dump() << '\n';
}

}  // namespace weft::tools::stat
