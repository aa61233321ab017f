#pragma once

#include <sys/mman.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::memory_test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kPage = 4 * kKiB;
// Well above the eager size, so a message this long is read from its buffer.
inline constexpr size_t kLarge = 16 * kKiB;

inline constexpr int kReadWrite = PROT_READ | PROT_WRITE;
inline constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

using Span = std::span<std::byte>;
using Spans = std::vector<Span>;

inline uintptr_t address_of(Span span) { return reinterpret_cast<uintptr_t>(span.data()); }

// Writes bytes that differ from those of the last few thousand calls, and returns their name.
unsigned fill(Span span);
bool holds(Span span, unsigned pattern);

// Replaces whatever is there.
void map_at(Span span, int flags = kPrivate, int fd = -1);
void protect(Span span, int protection);
// A new SysV segment replaces whatever is there. userfaultfd reports neither this nor its removal,
// after which private memory is mapped in its place.
void attach_segment(Span span);
void detach_segment(Span span);

// Private anonymous memory, far from any other mapping. The kernel therefore neither merges it with
// a neighbour, nor hands out its address while a test has it unmapped.
class Pages : public Span {
 public:
  explicit Pages(size_t size = kLarge);
  Pages(const Pages&) = delete;
  ~Pages() { munmap(data(), size()); }

  // Equal parts, in order.
  Spans split(size_t count) const;
};

}  // namespace weft::memory_test
