#include "tests/memory/pages.hpp"

#include <sys/shm.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

#include "util/fd.hpp"

namespace weft::memory_test {
namespace {

constexpr size_t kPeriod = 16381;  // a prime, so a misplaced page or packet shows

// The next period of a pattern, cut to `size`.
std::span<const uint8_t> period_of(unsigned pattern, size_t size) {
  static const std::vector<uint8_t> noise = [] {
    std::vector<uint8_t> bytes(2 * kPeriod);
    std::generate(bytes.begin(), bytes.end(), [random = std::minstd_rand()]() mutable {
      return static_cast<uint8_t>(random() >> 8);
    });
    return bytes;
  }();
  return {&noise[pattern % kPeriod], std::min(size, kPeriod)};
}

Span map_apart(size_t size) {
  static std::atomic<uintptr_t> next = uintptr_t{1} << 37;
  void* hint = reinterpret_cast<void*>(next.fetch_add((size / kMiB + 4) * kMiB));
  void* data = mmap(hint, size, kReadWrite, kPrivate, -1, 0);
  if (data == MAP_FAILED) throw_errno(errno, "mmap");
  return {static_cast<std::byte*>(data), size};
}

}  // namespace

unsigned fill(Span span) {
  static std::atomic<unsigned> patterns = 0;
  const unsigned pattern = patterns.fetch_add(1, std::memory_order_relaxed);
  for (size_t at = 0; at < span.size(); at += kPeriod) {
    const auto period = period_of(pattern, span.size() - at);
    std::memcpy(&span[at], period.data(), period.size());
  }
  return pattern;
}

bool holds(Span span, unsigned pattern) {
  for (size_t at = 0; at < span.size(); at += kPeriod) {
    const auto period = period_of(pattern, span.size() - at);
    if (std::memcmp(&span[at], period.data(), period.size()) != 0) return false;
  }
  return true;
}

void map_at(Span span, int flags, int fd) {
  if (mmap(span.data(), span.size(), kReadWrite, flags | MAP_FIXED, fd, 0) == MAP_FAILED) {
    throw_errno(errno, "mmap");
  }
}

void protect(Span span, int protection) {
  if (mprotect(span.data(), span.size(), protection) != 0) throw_errno(errno, "mprotect");
}

void attach_segment(Span span) {
  const int id = shmget(IPC_PRIVATE, span.size(), 0600);
  const void* attached = shmat(id, span.data(), SHM_REMAP);
  const int error = errno;
  shmctl(id, IPC_RMID, nullptr);
  if (attached != span.data()) throw_errno(error, "shmat");
}

void detach_segment(Span span) {
  if (shmdt(span.data()) != 0) throw_errno(errno, "shmdt");
  map_at(span);
}

Pages::Pages(size_t size) : Span(map_apart(size)) {}

Spans Pages::split(size_t count) const {
  const size_t part = size() / count;
  Spans parts;
  for (size_t i = 0; i < count; ++i) parts.push_back(subspan(i * part, part));
  return parts;
}

}  // namespace weft::memory_test
