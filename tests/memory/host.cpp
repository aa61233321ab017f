#include "tests/memory/host.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <fstream>

#include "tests/memory/pages.hpp"
#include "tests/support/process.hpp"
#include "tests/support/seccomp.hpp"
#include "tests/support/skip.hpp"

namespace weft::memory_test {
namespace {

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != nullptr ? value : otherwise;
}

bool can_watch_memory() {
  const Fd fd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)));
  const Pages pages;
  uffdio_api api{.api = UFFD_API};
  uffdio_register watch{{address_of(pages), pages.size()}, UFFDIO_REGISTER_MODE_WP};
  uffdio_continue unwatched{watch.range};
  return fd && ioctl(fd.get(), UFFDIO_API, &api) == 0 &&
         ioctl(fd.get(), UFFDIO_CONTINUE, &unwatched) != 0 && errno == ENOENT &&
         ioctl(fd.get(), UFFDIO_REGISTER, &watch) == 0;
}

}  // namespace

std::string device_name() { return variable_or("FI_WEFT_DEVICE", "soft0"); }
std::string host_address() { return variable_or("WEFT_TEST_ADDRESS", "127.0.0.1"); }

void in_own_process(const std::function<void()>& body) {
  std::fflush(stdout);
  test::Child child([&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("FI_WEFT_DEVICE", device_name().c_str(), 1);
    setenv("FI_WEFT_PIPELINE_SIZE", "1", 1);  // most cases are about registrations
    // Pinning an endpoint's usual buffers is most of what a case would do on an emulated CPU.
    set_variable("FI_WEFT_RECEIVE_BUFFERS", 64);
    set_variable("FI_WEFT_EAGER_SIZE", 1024);
    try {
      body();
    } catch (const std::exception& error) {
      FAIL(error.what());
    }
    return true;
  });
  REQUIRE(child.status() == 0);
}

void in_own_process_with_userfaultfd(const std::function<void()>& body) {
  if (!can_watch_memory())
    return test::report_skip("this host cannot watch memory with userfaultfd");
  in_own_process(body);
}

void wait_for(const char* what, const std::function<bool()>& done) {
  constexpr unsigned kSpinsPerYield = 64;
  const Deadline deadline(std::chrono::seconds(45));
  for (unsigned spins = 1; !done(); ++spins) {
    if (spins % kSpinsPerYield != 0) continue;
    sched_yield();
    if (deadline.passed()) throw std::runtime_error(std::string("timed out waiting for ") + what);
  }
}

void set_variable(const char* name, size_t value) {
  setenv(name, std::to_string(value).c_str(), 1);
}

void drop_capabilities() { REQUIRE(test::drop_capabilities()); }

void limit_locked_memory(size_t bytes) {
  unsetenv("FI_WEFT_RECEIVE_BUFFERS");
  unsetenv("FI_WEFT_EAGER_SIZE");
  setenv("SOFTVERBS_FAULTS", ("memlock=" + std::to_string(bytes)).c_str(), 1);
  const rlimit limit{bytes, bytes};
  // soft0 does not need it, and the host's hard limit may be lower.
  REQUIRE((setrlimit(RLIMIT_MEMLOCK, &limit) == 0 || !on_soft_roce()));
  drop_capabilities();
}

void forbid_userfaultfd() {
  REQUIRE(test::forbid_system_call(SYS_userfaultfd));
  REQUIRE_FALSE(can_watch_memory());
}

size_t pinned_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmPin:";) {
  }
  size_t kibibytes = 0;
  REQUIRE(status >> kibibytes);
  return kibibytes * kKiB;
}

size_t regions_in_kernel() {
  if (!on_soft_roce()) return 0;
  FILE* output = popen(("rdma resource show mr pid " + std::to_string(getpid())).c_str(), "r");
  REQUIRE(output != nullptr);
  size_t lines = 0;
  for (int next = 0; (next = fgetc(output)) != EOF;) lines += next == '\n' ? 1 : 0;
  REQUIRE(pclose(output) == 0);
  return lines;
}

}  // namespace weft::memory_test
