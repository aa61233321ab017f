#pragma once

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <string>

#include "tests/support/catch.hpp"
#include "util/backoff.hpp"
#include "util/fd.hpp"

namespace weft::test {

template <class Predicate>
bool eventually(Predicate holds) {
  return poll_until(Deadline(std::chrono::seconds(60)), holds);
}

// Collects what this process, and any child, writes to standard error.
class CapturedErrors {
 public:
  CapturedErrors() { dup2(file_.get(), STDERR_FILENO); }
  ~CapturedErrors() { dup2(saved_.get(), STDERR_FILENO); }

  std::string text() const {
    std::string all(lseek(file_.get(), 0, SEEK_CUR), '\0');
    REQUIRE(pread(file_.get(), all.data(), all.size(), 0) == std::ssize(all));
    return all;
  }

  size_t count(const std::string& words) const {
    const std::string all = text();
    size_t found = 0;
    for (size_t at = all.find(words); at != all.npos; at = all.find(words, at + 1)) ++found;
    return found;
  }

 private:
  Fd file_{memfd_create("errors", 0), "memfd_create"};
  Fd saved_{dup(STDERR_FILENO), "dup"};
};

// Runs `body` in a forked process, which exits with 0 if it returns true. Fork before starting any
// thread: the sanitizers cannot follow a threaded process across a fork.
class Child {
 public:
  template <class Fn>
  explicit Child(Fn body) : pid_(fork()) {
    REQUIRE(pid_ >= 0);
    if (pid_ != 0) return;
    std::signal(SIGABRT, SIG_DFL);
    try {
      _exit(body() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  ~Child() { kill(); }

  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

  // As waitpid() gives it.
  int status() {
    int status = 0;
    REQUIRE(eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }));
    pid_ = 0;
    return status;
  }

 private:
  pid_t pid_;
};

}  // namespace weft::test
