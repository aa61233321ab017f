// Verdicts, checks and deadlines, as seen from inside the process that runs a case.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace weft::fabtests {

// A case process's exit status. Any other status, a sanitizer's for example, is a failure.
enum class Outcome : int {
  passed = 0,
  skipped = 77,
  abandoned = 78,  // the peer left first; its outcome says why
  failed = 79,
};

// Thrown when the provider declines what a case needs.
struct Skip {
  std::string reason;
};

// Names the descriptor that takes this process's last words, the one whose hang-up means that
// the peer is gone (or -1), and the time allowed. Starts the clock.
void begin_case(int report_fd, int peer_fd, double timeout_seconds);
// The same for the process that starts the cases, in which a failure throws std::runtime_error.
void begin_supervising(double timeout_seconds);
void restart_deadline();
int milliseconds_left();
void report(const std::string& text);

// These end the process without unwinding: the provider may still own buffers on the stack.
[[noreturn]] void fail(const std::string& reason);
[[noreturn]] void abandon();

void check(bool condition, const char* claim);
void check_eq(uint64_t got, uint64_t want, const char* what);
void check_status(ssize_t got, ssize_t want, const char* call);
void check_ok(ssize_t got, const char* call);
void check_refused(ssize_t got, const char* call);  // any error but -FI_EAGAIN
void check_bytes(const std::string& got, const std::string& want, const char* what);
void check_deadline(const char* awaited);
void check_peer();

// Adds context to any failure reported by this thread while it is in scope.
class Note {
 public:
  explicit Note(std::string text);
  Note(const Note&) = delete;
  Note& operator=(const Note&) = delete;
  ~Note();

  static std::string trail();

 private:
  std::string text_;
  const Note* outer_;
};

// Paces a polling loop: spins briefly, then yields, and fails at the deadline.
class Wait {
 public:
  explicit Wait(const char* awaited) : awaited_(awaited) {}
  void pause();

 private:
  const char* awaited_;
  unsigned polls_ = 0;
};

double now_seconds();

}  // namespace weft::fabtests
