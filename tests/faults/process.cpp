#include "tests/faults/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "tests/support/catch.hpp"

namespace weft::faults {
namespace {

constexpr size_t kLongestMessage = 4096;
constexpr size_t kLogTail = 6000;

// Any sanitizer's handler, from before Catch2 put in its own.
const struct sigaction kFirstHandler = [] {
  struct sigaction action {};
  sigaction(SIGSEGV, nullptr, &action);
  return action;
}();

// Loading libfabric's providers takes most of a child's time. On a NIC each must do it anyway,
// since the verbs provider opens devices, which cannot be used across a fork.
void prepare_parent() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  if (!through_shared_memory()) setenv("FI_WEFT_DEVICE", "soft0", 0);
  setenv("FI_LOG_LEVEL", "warn", 0);
  setenv("FI_LOG_PROV", "weft", 0);
  fi_param* params = nullptr;
  int count = 0;
  if (on_soft0() && fi_getparams(&params, &count) == 0) fi_freeparams(params);
}

void prepare_child(const Environment& environment, int log) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigaction(SIGSEGV, &kFirstHandler, nullptr);
  for (const int signal : {SIGABRT, SIGINT, SIGTERM, SIGILL, SIGFPE}) std::signal(signal, SIG_DFL);
  fcntl(log, F_SETFL, O_APPEND);
  dup2(log, STDERR_FILENO);
  for (const std::string& variable : environment) putenv(const_cast<char*>(variable.c_str()));
}

void print_tail(pid_t pid, const std::string& log) {
  const size_t skipped = log.size() - std::min(log.size(), kLogTail);
  if (!log.empty()) printf("process %d logged:\n%s\n", pid, log.c_str() + skipped);
}

bool readable(int fd, Milliseconds within) {
  pollfd ready{.fd = fd, .events = POLLIN};
  return poll(&ready, 1, static_cast<int>(within.count())) == 1;
}

// Progress that fills no CQ cannot be seen, so it looks several times before it sleeps.
void drive_until_called(int socket, Resident& resident) {
  if (!resident.node || resident.busy) return;
  for (bool active = true; !readable(socket, active ? 0ms : 1ms);) {
    active = false;
    for (int i = 0; i < 16; ++i) active = resident.node->drive() || active;
  }
}

}  // namespace

Process::Process(const Environment& environment) {
  [[maybe_unused]] static const bool prepared = (prepare_parent(), true);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) throw_errno(errno, "socketpair");
  socket_ = Fd(ends[0]);
  const Fd theirs(ends[1]);
  fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw_errno(errno, "fork");
  if (pid_ != 0) return;
  prepare_child(environment, log_.get());
  serve(theirs.get());
}

Process::~Process() {
  if (pid_ == 0) return;
  try {
    std::uncaught_exceptions() == 0 ? exit() : print_tail(pid_, log());
  } catch (const std::exception& error) {
    FAIL_CHECK(error.what() << '\n' << log());
  }
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

// A reply starts with '+' and has the result, or with '-' and has the exception's text.
void Process::serve(int socket) {
  Resident resident;
  alignas(std::max_align_t) std::array<char, kLongestMessage> closure{};
  for (;;) {
    std::string reply;
    try {
      drive_until_called(socket, resident);
      Thunk thunk = nullptr;
      std::array<iovec, 2> parts{{{&thunk, sizeof thunk}, {closure.data(), closure.size()}}};
      if (readv(socket, parts.data(), parts.size()) <= 0) _exit(1);
      reply = "+" + thunk(closure.data(), resident);
    } catch (const std::exception& error) {
      reply = std::string("-") + error.what();
      resident.busy = true;
    }
    send(socket, reply.data(), reply.size(), MSG_NOSIGNAL);
  }
}

void Process::send_call(Thunk thunk, Bytes closure) const {
  std::array<iovec, 2> parts{{{&thunk, sizeof thunk}, make_iov(closure.data(), closure.size())}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
}

std::string Process::receive_reply() const {
  expect(readable(socket_.get(), 2 * kPatience), "a call returns");
  std::array<char, kLongestMessage> reply;
  const ssize_t size = recv(socket_.get(), reply.data(), reply.size(), 0);
  expect(size > 0, "a process does not crash");
  std::string rest(reply.data() + 1, size - 1);
  if (reply[0] != '+') throw std::runtime_error(rest);
  return rest;
}

bool Process::has_finished() const { return readable(socket_.get(), 0ms); }

int Process::reap() {
  int status = 0;
  await("a process ends", [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  pid_ = 0;
  return status;
}

void Process::kill() {
  expect(pid_ != 0, "a process is killed once");
  ::kill(pid_, SIGKILL);
  const int status = reap();
  const bool clean =
      WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && count_in_log("Sanitizer") == 0;
  if (!clean) throw std::logic_error("a process had failed before it was killed:\n" + log());
}

void Process::exit() {
  call([](Resident& resident) { resident.node.reset(); });
  start([](Resident& /*resident*/) { _exit(0); });
  expect(reap() == 0, "a process exits cleanly");
}

void Process::exit_without_closing() {
  start([](Resident& /*resident*/) { std::exit(0); });
  expect(reap() == 0, "a process exits cleanly");
}

void Process::stop() const {
  int status = 0;
  ::kill(pid_, SIGSTOP);
  await("a process stops", [&] { return waitpid(pid_, &status, WNOHANG | WUNTRACED) == pid_; });
}

void Process::resume() const { ::kill(pid_, SIGCONT); }

std::string Process::log() const {
  std::string all(lseek(log_.get(), 0, SEEK_END), '\0');
  expect(pread(log_.get(), all.data(), all.size(), 0) == std::ssize(all), "the log can be read");
  std::string kept;
  std::istringstream lines(all);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(":core:core:") == line.npos) kept += line + '\n';  // libfabric's own
  }
  return kept;
}

size_t Process::count_in_log(const std::string& words) const {
  const std::string all = log();
  size_t found = 0;
  for (size_t at = all.find(words); at != all.npos; at = all.find(words, at + 1)) ++found;
  return found;
}

}  // namespace weft::faults
