#include "tests/faults/usage.hpp"

#include <malloc.h>

#include <filesystem>
#include <fstream>

#include "util/backoff.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace weft::faults {
namespace {

size_t count_files(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

size_t count_shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line[line.find(' ') + 4] == 's' ? 1 : 0;
  return count;
}

size_t read_pinned_kilobytes() {
  std::ifstream status("/proc/self/status");
  size_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmPin:") status >> kilobytes;
  }
  return kilobytes;
}

bool is_sanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

}  // namespace

Usage Usage::now() {
  return {count_files("/proc/self/fd"), count_files("/proc/self/task"), count_shared_mappings(),
          read_pinned_kilobytes()};
}

std::ostream& operator<<(std::ostream& out, const Usage& usage) {
  return out << usage.descriptors << " descriptors, " << usage.threads << " threads, "
             << usage.shared_mappings << " shared mappings, " << usage.pinned_kilobytes
             << " KiB pinned";
}

Usage settled(const Usage& wanted, const std::function<Usage()>& measure) {
  Usage usage;
  poll_until(Deadline(std::chrono::seconds(20)), [&] { return (usage = measure()) == wanted; });
  return usage;
}

ptrdiff_t heap_bytes() {
  if (is_sanitized()) return static_cast<ptrdiff_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<ptrdiff_t>(heap.uordblks + heap.hblkhd);
}

ptrdiff_t heap_noise() { return is_sanitized() ? 0 : 256 << 10; }

}  // namespace weft::faults
