#include <fcntl.h>
#include <fmt/core.h>
#include <linux/userfaultfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

#include "../fabric/isolated.hpp"
#include "checks.hpp"

namespace weft::tools::doctor {
namespace {

// In a process of its own, since a seccomp filter may kill the caller. Empty if it succeeds.
std::string error_of(const std::function<long()>& system_call) {
  const auto attempt = [&] {
    if (system_call() < 0) fabtests::fail(std::strerror(errno));
  };
  return run_isolated({}, attempt).report;
}

Finding check_locked_memory(bool has_nic) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {Level::kOk, "memlock", "unlimited"};
  const std::string found = fmt::format("locked memory is limited to {} KiB", limit.rlim_cur >> 10);
  if (!has_nic) return {Level::kOk, "memlock", found + ", and soft0 locks none"};
  return {Level::kWarning, "memlock", found + ", which a NIC's buffers and messages must fit in",
          limit.rlim_max == RLIM_INFINITY
              ? "Run `ulimit -l unlimited` before the job."
              : "Set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK=infinity "
                "for the service that starts jobs."};
}

Finding check_userfaultfd() {
  const std::string error = error_of([] {
    const long descriptor = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    return descriptor < 0 && errno == EINVAL ? syscall(SYS_userfaultfd, O_CLOEXEC) : descriptor;
  });
  if (error.empty()) return {Level::kOk, "userfaultfd", "allowed, as the registration cache needs"};
  return {Level::kWarning, "userfaultfd",
          fmt::format("refused ({}), so a large message is registered each time it is sent", error),
          "Allow it in the container's seccomp profile. Before Linux 5.11, set "
          "vm.unprivileged_userfaultfd=1."};
}

// A child reads its parent, which Yama treats as it does two ranks: neither descends from the
// reader.
Finding check_cross_process_copy() {
  const std::string error = error_of([] {
    char byte = 0;
    const iovec both{&byte, 1};
    return process_vm_readv(getppid(), &both, 1, &both, 1, 0);
  });
  if (error.empty()) return {Level::kOk, "copy", "processes may copy from each other"};
  return {
      Level::kWarning, "copy",
      fmt::format("process_vm_readv is refused ({}), so soft0 copies large messages twice", error),
      "Set kernel.yama.ptrace_scope=0, or allow the call in the container's seccomp profile."};
}

}  // namespace

Findings check_host(bool has_nic) {
  return {check_locked_memory(has_nic), check_userfaultfd(), check_cross_process_copy()};
}

}  // namespace weft::tools::doctor
