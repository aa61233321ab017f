#include "fabtests/harness/runner.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <limits>

namespace weft::fabtests {
namespace {

// A process that is past its deadline gets this long to say what it was waiting for.
constexpr double grace_seconds = 5;

double time_allowed(const Case& test, const Options& options) {
  return options.timeout * test.traits.time_factor;
}

Outcome run_body(const Case& test, Side& side) {
  try {
    test.body(side);
  } catch (const Skip& skip) {
    report(skip.reason);
    return Outcome::skipped;
  } catch (const std::exception& error) {
    fail(error.what());
  }
  // Nobody hangs up before both are done, so an earlier hang-up always means trouble.
  if (!test.traits.solo) check(side.channel.exchange("end") == "end", "the sides end in step");
  return Outcome::passed;
}

// One side of a case, in a process of its own.
class Child {
 public:
  // `unused` is the peer's end of the channel, which would hide its hang-up if left open.
  Child(const Case& test, Side side, Channel* unused = nullptr)
      : deadline_(test.traits.open_ended
                      ? std::numeric_limits<double>::infinity()
                      : now_seconds() + time_allowed(test, side.options) + grace_seconds) {
    int ends[2];
    check(pipe(ends) == 0, "a pipe can be opened");
    reports_ = Descriptor(ends[0]);
    const Descriptor write_end(ends[1]);
    std::fflush(nullptr);
    pid_ = fork();
    check(pid_ >= 0, "a process can be started");
    if (pid_ != 0) return;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (unused) *unused = Channel();
    begin_case(write_end.get(), side.channel.fd(), time_allowed(test, side.options));
    std::exit(static_cast<int>(run_body(test, side)));  // exit handlers run the leak checker
  }

  Verdict wait() const {
    std::string text;
    const bool ended = read_reports(text);
    if (!ended) kill(pid_, SIGKILL);
    int status = 0;
    check(waitpid(pid_, &status, 0) == pid_, "the process of a case can be waited for");
    if (!ended) return {Outcome::failed, "hung, and was killed"};
    if (WIFSIGNALED(status)) return {Outcome::failed, strsignal(WTERMSIG(status))};
    for (Outcome known : {Outcome::passed, Outcome::skipped, Outcome::abandoned, Outcome::failed}) {
      if (WEXITSTATUS(status) != static_cast<int>(known)) continue;
      return {known, text.substr(0, text.find('\n'))};
    }
    return {Outcome::failed, fmt::format("exit status {}", WEXITSTATUS(status))};
  }

 private:
  // Reads until the process exits. False if the deadline comes first.
  bool read_reports(std::string& text) const {
    for (;;) {
      if (!reports_.readable(100)) {
        if (now_seconds() > deadline_) return false;
        continue;
      }
      char chunk[512];
      const ssize_t count = read(reports_.get(), chunk, sizeof chunk);
      if (count <= 0) return true;
      text.append(chunk, count);
    }
  }

  double deadline_;
  Descriptor reports_;
  pid_t pid_;
};

Verdict combine(const Verdict& server, const Verdict& client) {
  const auto blame = [&](Outcome outcome) -> Verdict {
    std::string reason = server.outcome == outcome ? "server: " + server.reason : "";
    if (client.outcome == outcome) {
      reason += (reason.empty() ? "client: " : "; client: ") + client.reason;
    }
    return {Outcome::failed, reason};
  };
  const auto either = [&](Outcome outcome) {
    return server.outcome == outcome || client.outcome == outcome;
  };
  if (either(Outcome::failed)) return blame(Outcome::failed);
  if (either(Outcome::skipped)) return server.outcome == Outcome::skipped ? server : client;
  if (either(Outcome::abandoned)) return blame(Outcome::abandoned);
  return server;
}

}  // namespace

Runner::Runner(const Options& options, const std::string& plan) : options_(options) {
  begin_supervising(options.timeout);
  if (options.listen.empty() && options.connect.empty()) return;
  if (!options.listen.empty()) listener_ = listen_on(options.listen);
  control_ = meet();
  if (control_.exchange(plan) != plan) fail("the two hosts were given different cases or sizes");
}

Verdict Runner::run(const Case& test) {
  return control_.fd() < 0 ? run_here(test) : run_across_hosts(test);
}

Verdict Runner::run_here(const Case& test) const {
  if (test.traits.solo) return Child(test, {options_, test.flavor, false}).wait();
  auto ends = Channel::local_pair();
  const Child server(test, {options_, test.flavor, false, std::move(ends.first)}, &ends.second);
  const Child client(test, {options_, test.flavor, true, std::move(ends.second)});
  const Verdict first = server.wait();
  return combine(first, client.wait());
}

// Each case gets a new connection, so what a failed one leaves unread cannot confuse the next.
Verdict Runner::run_across_hosts(const Case& test) {
  const bool client = options_.listen.empty();
  begin_supervising(time_allowed(test, options_) + 2 * grace_seconds);
  const Child child(test, {options_, test.flavor, client, test.traits.solo ? Channel() : meet()});
  const Verdict mine = child.wait();
  restart_deadline();
  const Verdict theirs{from_bytes<Outcome>(control_.exchange(to_bytes(mine.outcome))),
                       control_.exchange(mine.reason)};
  return client ? combine(theirs, mine) : combine(mine, theirs);
}

Channel Runner::meet() const {
  return options_.listen.empty() ? Channel::connect(options_.connect) : Channel::accept(listener_);
}

}  // namespace weft::fabtests
