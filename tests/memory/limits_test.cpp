// Tight limits on locked memory.

#include <rdma/fi_errno.h>

#include "tests/memory/fixture.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/process.hpp"

namespace weft::memory_test {
namespace {

constexpr size_t kCommonLimit = 8 * kMiB;

// The log of a call that must fail for lack of memory.
std::string refusal_of(const std::function<void()>& call) {
  const test::CapturedErrors log;
  ssize_t status = 0;
  try {
    call();
  } catch (const Refused& refused) {
    status = refused.status;
  }
  REQUIRE(status == -FI_ENOMEM);
  return log.text();
}

}  // namespace

// Both endpoints share the one limit.
TEST_CASE("with 8 MiB of locked memory, a message far above that arrives", "[limits]") {
  in_own_process([] {
    limit_locked_memory(kCommonLimit);
    const Pair pair;
    const Pages source(on_soft_roce() ? 12 * kMiB : 1024 * kMiB);
    const Pages sink(source.size());
    for (const Span span : {Span(source), Span(sink)}) {
      madvise(span.data(), span.size(), MADV_HUGEPAGE);
    }
    REQUIRE(pair.delivers(source, sink));
    REQUIRE(pair.delivers(source.first(kLarge), sink.first(kLarge)));
  });
}

TEST_CASE("a message arrives whichever buffer cannot be registered", "[spy][limits]") {
  in_own_process([] {
    const Pair pair;
    for (size_t refused = 0; refused < 4; ++refused) {
      CAPTURE(refused);
      const Pages pages(4 * (kLarge + 1));
      const Spans parts = pages.split(4);
      const unsigned pattern = fill(pages.first(pages.size() / 2));
      spy::refuse_regions_over(parts[refused]);
      pair.transfer(Spans{parts[0], parts[1]}, Spans{parts[2], parts[3]});
      REQUIRE(holds(pages.last(pages.size() / 2), pattern));
    }
  });
}

TEST_CASE("so does RMA whose local buffer cannot be", "[spy][limits]") {
  in_own_process([] {
    for (const Path path : {Path::kWrite, Path::kRead}) {
      CAPTURE(path);
      const Pair pair(path);
      const Pages source(4 * kLarge + 1);
      const Pages sink(source.size());
      spy::refuse_regions_over(path == Path::kWrite ? source : sink);
      REQUIRE(pair.delivers(source, sink));
    }
  });
}

TEST_CASE("where nothing fits, the error names the limit and how to raise it", "[limits]") {
  in_own_process([] {
    setenv("FI_LOG_LEVEL", "warn", 1);
    setenv("FI_LOG_PROV", "weft", 1);
    limit_locked_memory(64 * kKiB);
    const Domain domain;
    for (const std::string& log : {refusal_of([&] { const Node node(domain); }),
                                   refusal_of([&] { domain.region(Pages(kMiB), FI_RECV); })}) {
      CAPTURE(log);
      for (const char* words : {"locked memory", "64 KiB", "ulimit -l"}) {
        REQUIRE(log.find(words) != log.npos);
      }
    }
  });
}

}  // namespace weft::memory_test
