#include "query.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <thread>

#include "../terminal.hpp"
#include "util/fd.hpp"

namespace weft::tools::stat {
namespace {

using stat_wire::Answer;

constexpr int kAnswerMilliseconds = 2000;
// How long an endpoint may take to make progress before it is said to make none.
constexpr int kLooks = 5;
constexpr std::chrono::milliseconds kBetweenLooks{100};

bool is_ours(pid_t pid) {
  struct ::stat file {};
  return ::stat(fmt::format("/proc/{}", pid).c_str(), &file) == 0 && file.st_uid == geteuid();
}

std::string command_of(pid_t pid) {
  std::string command;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", pid)), command);
  return printable(command);
}

// Of several with one id, the latest. The others are left over in forked children.
std::map<pid_t, std::string> find_sockets() {
  std::ifstream table("/proc/net/unix");
  if (!table) throw_errno(errno, "cannot read /proc/net/unix");
  const std::string marker = " @" + std::string(stat_wire::kPrefix);
  std::map<pid_t, std::string> sockets;
  for (std::string line; std::getline(table, line);) {
    const size_t at = line.find(marker);
    if (at == line.npos) continue;
    const std::string name = line.substr(at + 2);
    std::string& latest = sockets[std::atoi(name.c_str() + stat_wire::kPrefix.size())];
    if (std::pair(name.size(), name) > std::pair(latest.size(), latest)) latest = name;
  }
  return sockets;
}

// A new socket for each process, so that no late answer is taken for another's.
Fd connect_to(const std::string& name) {
  Fd line(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
  stat_wire::SocketAddress address(name);
  const int on = 1;  // which also gives the socket a name to be answered at
  if (setsockopt(line.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      connect(line.get(), address.data(), address.size) != 0) {
    throw_errno(errno, "cannot be reached");
  }
  return line;
}

Answer ask(const Fd& line, uint64_t from) {
  const stat_wire::Question question{stat_wire::kVersion, 0, from};
  pollfd ready{line.get(), POLLIN};
  if (send(line.get(), &question, sizeof question, MSG_DONTWAIT) < 0 ||
      poll(&ready, 1, kAnswerMilliseconds) != 1) {
    throw std::runtime_error("does not answer: it may be stopped");
  }
  Answer answer{};
  const auto arrival =
      stat_wire::receive(line.get(), std::as_writable_bytes(std::span(&answer, 1)));
  if (!arrival || arrival->sender.uid != geteuid() ||
      answer.outcome == Answer::Outcome::kOtherUser) {
    throw std::runtime_error("belongs to another user");
  }
  if (answer.version != stat_wire::kVersion || arrival->size != sizeof answer) {
    throw std::runtime_error("runs another version of weft: use that version's command");
  }
  return answer;
}

// `first_listings` remembers each endpoint's count at the first look.
void look_at(Process& process, const std::string& name,
             std::map<uint64_t, uint64_t>& first_listings) {
  process.endpoints.clear();
  try {
    const Fd line = connect_to(name);
    for (uint64_t from = 0;;) {
      const Answer answer = ask(line, from);
      if (answer.outcome != Answer::Outcome::kEndpoint || answer.id < from) return;
      const uint64_t first = first_listings.try_emplace(answer.id, answer.listings).first->second;
      process.endpoints.push_back({answer, answer.listings != first});
      from = answer.id + 1;
    }
  } catch (const std::runtime_error& error) {
    process.problem = error.what();
  }
}

bool is_settled(const Process& process) {
  return !process.problem.empty() || std::ranges::all_of(process.endpoints, &Endpoint::progressing);
}

}  // namespace

std::string text_of(const stat_wire::Name& name) {
  return printable({name.data(), strnlen(name.data(), name.size())});
}

std::vector<Process> ask_processes(std::optional<pid_t> wanted) {
  std::map<pid_t, std::string> sockets = find_sockets();
  std::vector<Process> processes;
  for (const auto& socket : sockets) {
    const pid_t pid = socket.first;
    if (pid == wanted || is_ours(pid)) processes.push_back({pid, command_of(pid)});
  }
  std::map<pid_t, std::map<uint64_t, uint64_t>> first_listings;
  for (int look = 0; look < kLooks; ++look) {
    if (look != 0) std::this_thread::sleep_for(kBetweenLooks);
    for (Process& process : processes) {
      if (look != 0 && is_settled(process)) continue;
      look_at(process, sockets[process.pid], first_listings[process.pid]);
    }
    if (std::ranges::all_of(processes, is_settled)) break;
  }
  return processes;
}

}  // namespace weft::tools::stat
