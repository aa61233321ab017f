// What the cache costs, in bytes read from the kernel and in ioctl calls.

#include <sys/syscall.h>

#include <cstdarg>
#include <deque>
#include <fstream>

#include "tests/memory/fixture.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

thread_local size_t ioctl_calls = 0;

struct Cost {
  size_t bytes_read;
  size_t ioctls;
};

// Everything that this thread has read, as from /proc/self/maps.
size_t bytes_read() {
  std::string name;
  size_t bytes = 0;
  REQUIRE(std::ifstream("/proc/thread-self/io") >> name >> bytes);
  REQUIRE(name == "rchar:");
  return bytes;
}

// What measuring reads, and the odd notification.
constexpr size_t kFewBytes = 512;

Cost cost_of(const std::function<void()>& action) {
  const Cost before{bytes_read(), ioctl_calls};
  action();
  return {bytes_read() - before.bytes_read, ioctl_calls - before.ioctls};
}

}  // namespace

// NOLINTNEXTLINE(cert-dcl50-cpp, readability-inconsistent-declaration-parameter-name)
extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  ++ioctl_calls;
  return static_cast<int>(syscall(SYS_ioctl, descriptor, request, argument));
}

// The first use and the second are both misses, and only the second starts to watch.
TEST_CASE("a miss costs the same beside 0, 1,000 and 10,000 other mappings", "[cost]") {
  in_own_process([] {
    const Pair pair;
    const auto send_fresh_buffer = [&] {
      const Pages source;
      const Pages sink;
      return cost_of([&] { pair.transfer(source, sink), pair.transfer(source, sink); });
    };
    send_fresh_buffer();
    const Cost alone = send_fresh_buffer();
    std::deque<Pages> others;
    for (const size_t count : {1000, 10'000}) {
      CAPTURE(count);
      while (others.size() < count) others.emplace_back(kPage);
      const Cost crowded = send_fresh_buffer();
      REQUIRE(crowded.bytes_read < kFewBytes);
      REQUIRE(crowded.ioctls <= 2 * alone.ioctls);
    }
  });
}

TEST_CASE("registering 4,000 separate regions costs ten times what 400 do", "[cost]") {
  in_own_process([] {
    const auto register_regions = [](size_t count) {
      const Domain domain;
      std::deque<Pages> buffers;
      while (buffers.size() < count) buffers.emplace_back(kPage);
      std::vector<Opened<fid_mr>> regions;
      const Cost cost = cost_of([&] {
        for (const Span buffer : buffers) {
          domain.region(buffer, FI_RECV);
          regions.push_back(domain.region(buffer, FI_RECV));
        }
      });
      REQUIRE(cost.bytes_read < kFewBytes);
      return cost.ioctls;
    };
    const size_t for_few = register_regions(400);
    REQUIRE(register_regions(4000) <= 10 * for_few);
  });
}

TEST_CASE("a hit on a NIC makes two ioctl calls", "[spy][cost]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages buffer(kMiB);
    const auto use = [&] { domain.region(buffer, FI_RECV); };
    use(), use();
    REQUIRE(cost_of(use).ioctls == 2);
  });
}

}  // namespace weft::memory_test
