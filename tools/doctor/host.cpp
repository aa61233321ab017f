#include <fcntl.h>
#include <fmt/core.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>

#include "../fabric/isolated.hpp"
#include "checks.hpp"
#include "util/fd.hpp"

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

// Does what the cache does, as a kernel may have the call and lack write protection or
// UFFDIO_CONTINUE. That gives ENOENT for memory that is not watched, from Linux 5.13 on.
long try_watching() {
  const auto descriptor =
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api api{.api = UFFD_API};
  if (descriptor < 0 || ioctl(descriptor, UFFDIO_API, &api) != 0) return -1;
  const Mapping page(getpagesize());
  uffdio_register watch{{reinterpret_cast<uintptr_t>(page.data()), page.size()},
                        UFFDIO_REGISTER_MODE_WP};
  uffdio_continue query{watch.range};
  if (ioctl(descriptor, UFFDIO_CONTINUE, &query) != 0 && errno != ENOENT) return -1;
  return ioctl(descriptor, UFFDIO_REGISTER, &watch);
}

Finding check_userfaultfd() {
  const std::string error = error_of(try_watching);
  if (error.empty()) return {Level::kOk, "userfaultfd", "allowed, as the registration cache needs"};
  return {Level::kWarning, "userfaultfd",
          fmt::format("refused ({}), so a NIC without on-demand paging copies or registers a large "
                      "message each time it is sent",
                      error),
          "Allow it in the container's seccomp profile. It needs Linux 5.13 or later."};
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
      fmt::format("process_vm_readv is refused ({}), so large messages are copied twice", error),
      "Set kernel.yama.ptrace_scope=0, or allow the call in the container's seccomp profile."};
}

}  // namespace

Findings check_host(bool has_nic) {
  return {check_locked_memory(has_nic), check_userfaultfd(), check_cross_process_copy()};
}

}  // namespace weft::tools::doctor
