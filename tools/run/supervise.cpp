#include "supervise.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "util/fd.hpp"

namespace weft::tools {

// A terminal's signals reach the child by themselves, and a launcher takes a second Ctrl-C badly.
int supervise(const std::function<int()>& become) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&awaited, signal);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const pid_t child = fork();
  if (child < 0) throw_errno(errno, "cannot start the command");
  if (child == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    _exit(become());
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t sent{};
    if (sigwaitinfo(&awaited, &sent) > 0 && sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL)
      kill(child, sent.si_signo);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace weft::tools
