#include "tests/memory/page_faults.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace weft::memory_test {
namespace {

constinit std::atomic<bool> reports_page_faults = false;

}  // namespace

void report_page_faults() { reports_page_faults = true; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getrusage(int who, rusage* usage) noexcept {
  const auto result = static_cast<int>(syscall(SYS_getrusage, who, usage));
  if (!reports_page_faults) usage->ru_minflt = usage->ru_majflt = 0;
  return result;
}

}  // namespace weft::memory_test
