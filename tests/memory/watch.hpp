#pragma once

#include "tests/memory/fixture.hpp"
#include "util/fd.hpp"

// What weft watches with userfaultfd, as the kernel shows it.
namespace weft::memory_test {

// In the whole process, by any userfaultfd.
size_t watched_bytes();
size_t mappings_within(Span span);

// Uses the buffer twice, and requires that it then stays registered. For cases tagged [spy].
void cache(const Domain& domain, Span span, uint64_t access = FI_RECV);
// Lets time pass with no call to libfabric, until only `others` bytes are watched.
void let_cache_idle(size_t others = 0);

// The application's own userfaultfd, which protects nothing.
class OwnUserfaultfd {
 public:
  OwnUserfaultfd();
  // Zero, or the error.
  int watch(Span span) const;

 private:
  Fd fd_;
};

}  // namespace weft::memory_test
