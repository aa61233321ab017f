#include "tests/memory/watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/memory/clock.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/process.hpp"

namespace weft::memory_test {

size_t watched_bytes() {
  std::ifstream mappings("/proc/self/smaps");
  size_t total = 0;
  size_t size = 0;
  for (std::string line; std::getline(mappings, line);) {
    if (line.starts_with("Size:")) size = std::stoul(line.substr(5)) * kKiB;
    if (line.starts_with("VmFlags:") && line.find(" uw") != line.npos) total += size;
  }
  return total;
}

size_t mappings_within(Span span) {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += std::stoull(line, nullptr, 16) - address_of(span) < span.size() ? 1 : 0;
  }
  return count;
}

void cache(const Domain& domain, Span span, uint64_t access) {
  for (int use = 0; use < kUsesToCache; ++use) domain.region(span, access);
  REQUIRE_FALSE(spy::regions_over(span).empty());
}

void let_cache_idle(size_t others) {
  cache_clock::advance(std::chrono::seconds(1));
  const Deadline deadline(std::chrono::seconds(20));
  while (watched_bytes() != others && !deadline.passed()) usleep(20'000);
  REQUIRE(watched_bytes() == others);
}

OwnUserfaultfd::OwnUserfaultfd()
    : fd_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)),
          "userfaultfd") {
  uffdio_api api{.api = UFFD_API};
  REQUIRE(ioctl(fd_.get(), UFFDIO_API, &api) == 0);
}

int OwnUserfaultfd::watch(Span span) const {
  uffdio_register request{{address_of(span), span.size()}, UFFDIO_REGISTER_MODE_WP};
  return ioctl(fd_.get(), UFFDIO_REGISTER, &request) == 0 ? 0 : errno;
}

}  // namespace weft::memory_test
