#include "fabtests/harness/check.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <stdexcept>
#include <utility>

namespace weft::fabtests {
namespace {

constexpr unsigned polls_before_yield = 64;
constexpr unsigned polls_between_checks = 256;

struct {
  int report_fd = STDERR_FILENO;
  int peer_fd = -1;
  double timeout = 0;
  double deadline = 0;
  void (*on_failure)(const std::string& reason) = nullptr;
} current;

thread_local const Note* innermost_note = nullptr;

std::string status_text(ssize_t status) {
  if (status >= 0) return std::to_string(status);
  return fmt::format("{} ({})", status, fi_strerror(static_cast<int>(-status)));
}

std::string hex(const std::string& bytes) {
  std::string text;
  for (char byte : bytes) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

[[noreturn]] void leave(Outcome outcome, const std::string& reason) {
  if (current.on_failure != nullptr) current.on_failure(reason);
  report(Note::trail() + reason);
  _exit(static_cast<int>(outcome));
}

}  // namespace

void begin_case(int report_fd, int peer_fd, double timeout_seconds) {
  current = {report_fd, peer_fd, timeout_seconds};
  restart_deadline();
}

void begin_supervising(double timeout_seconds) {
  begin_case(STDERR_FILENO, -1, timeout_seconds);
  current.on_failure = [](const std::string& reason) { throw std::runtime_error(reason); };
}

void restart_deadline() { current.deadline = now_seconds() + current.timeout; }

int milliseconds_left() {
  return std::max(0, static_cast<int>((current.deadline - now_seconds()) * 1000));
}

void report(const std::string& text) {
  const std::string line = text + '\n';
  // The exit status carries the verdict even if the text is lost.
  [[maybe_unused]] const ssize_t written = write(current.report_fd, line.data(), line.size());
}

void fail(const std::string& reason) { leave(Outcome::failed, reason); }

void abandon() { leave(Outcome::abandoned, "the peer left early"); }

void check(bool condition, const char* claim) {
  if (!condition) fail(fmt::format("not true: {}", claim));
}

void check_eq(uint64_t got, uint64_t want, const char* what) {
  if (got != want) fail(fmt::format("{0} is {1} ({1:#x}), expected {2} ({2:#x})", what, got, want));
}

void check_status(ssize_t got, ssize_t want, const char* call) {
  if (got == want) return;
  fail(fmt::format("{} gave {}, expected {}", call, status_text(got), status_text(want)));
}

void check_ok(ssize_t got, const char* call) { check_status(got, 0, call); }

void check_refused(ssize_t got, const char* call) {
  if (got < 0 && got != -FI_EAGAIN) return;
  fail(fmt::format("{} gave {}, expected a lasting error", call, status_text(got)));
}

void check_bytes(const std::string& got, const std::string& want, const char* what) {
  if (got != want) fail(fmt::format("{} is [{}], expected [{}]", what, hex(got), hex(want)));
}

void check_deadline(const char* awaited) {
  if (now_seconds() > current.deadline) fail(fmt::format("timed out waiting for {}", awaited));
}

void check_peer() {
  pollfd peer{current.peer_fd, POLLRDHUP};
  if (poll(&peer, 1, 0) > 0) abandon();
}

Note::Note(std::string text)
    : text_(std::move(text)), outer_(std::exchange(innermost_note, this)) {}

Note::~Note() { innermost_note = outer_; }

std::string Note::trail() {
  std::string trail;
  for (const Note* note = innermost_note; note; note = note->outer_) {
    trail.insert(0, note->text_ + ": ");
  }
  return trail;
}

void Wait::pause() {
  if (++polls_ < polls_before_yield) return;
  sched_yield();
  if (polls_ % polls_between_checks != 0) return;
  check_deadline(awaited_);
  check_peer();
}

double now_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace weft::fabtests
