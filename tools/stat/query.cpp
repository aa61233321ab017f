#include "query.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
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

// Which of our processes has each socket, by its inode, as far as we may look.
std::map<unsigned long, pid_t> find_owners() {
  namespace fs = std::filesystem;
  std::map<unsigned long, pid_t> owners;
  for (const fs::directory_entry& process : fs::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(process.path().filename().c_str());
    if (pid == 0 || !is_ours(pid)) continue;
    std::error_code error;
    for (fs::directory_iterator file(process.path() / "fd", error); file != end(file);
         file.increment(error)) {
      unsigned long inode = 0;
      if (std::sscanf(fs::read_symlink(*file, error).c_str(), "socket:[%lu]", &inode) == 1) {
        owners.emplace(inode, pid);
      }
    }
  }
  return owners;
}

// A socket's name has the id that its process knows itself by. In a container that is not the id
// that we see, so the name decides only where the socket's owner cannot be found.
std::map<pid_t, std::string> find_sockets() {
  const std::map<unsigned long, pid_t> owners = find_owners();
  std::map<pid_t, std::string> sockets;
  const bool listed =
      for_each_abstract_socket(stat_wire::kPrefix, [&](const AbstractSocket& found) {
        const std::string name(found.name);
        if (const auto owner = owners.find(found.inode); owner != owners.end()) {
          sockets[owner->second] = name;
        } else {
          sockets.emplace(std::atoi(name.c_str() + stat_wire::kPrefix.size()), name);
        }
      });
  if (!listed) throw_errno(errno, "cannot read /proc/net/unix");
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
  if (!arrival || !is_same_user(arrival->sender) || answer.outcome == Answer::Outcome::kOtherUser) {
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

std::string text_of(std::span<const char> name) {
  return printable({name.data(), strnlen(name.data(), name.size())});
}

std::vector<Process> ask_processes(std::optional<pid_t> wanted) {
  std::map<pid_t, std::string> sockets = find_sockets();
  std::vector<Process> processes;
  for (const auto& socket : sockets) {
    const pid_t pid = socket.first;
    if (pid == wanted || is_ours(pid))
      processes.push_back({pid, command_of(pid), MpiProcess::of(pid)});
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
