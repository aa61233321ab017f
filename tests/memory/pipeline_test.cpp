// Buffers that the cache cannot keep: they are copied, or found by their descriptors.

#include <rdma/fi_rma.h>
#include <sys/mman.h>

#include "tests/memory/fixture.hpp"
#include "tests/memory/host.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/catch.hpp"

namespace weft::memory_test {
namespace {

constexpr size_t kCopied = 4 * kLarge;

void copy_up_to(size_t size) { setenv("FI_WEFT_PIPELINE_SIZE", std::to_string(size).c_str(), 1); }

// Of the local buffers, in so many transfers.
size_t registrations_in(int transfers, const Pair& pair, Span source, Span sink) {
  spy::forget();
  for (int i = 0; i < transfers; ++i) REQUIRE(pair.delivers(source, sink));
  const Path path = pair.domain->path;
  return (path != Path::kRead ? spy::registrations_of(source) : 0) +
         (path != Path::kWrite ? spy::registrations_of(sink) : 0);
}

}  // namespace

TEST_CASE("without userfaultfd, a buffer is copied up to the pipeline size", "[spy][pipeline]") {
  const Path path = GENERATE(Path::kRdm, Path::kWrite);
  in_own_process([&] {
    forbid_userfaultfd();
    copy_up_to(kCopied);
    const Pair pair(path);
    const Pages source(kCopied + 1);
    const Pages sink(source.size());
    registrations_in(2 * kUsesToCache, pair, source.first(kCopied), sink.first(kCopied));
    REQUIRE(registrations_in(5, pair, source.first(kCopied), sink.first(kCopied)) == 0);
    REQUIRE(registrations_in(5, pair, source, sink) >= 5);
  });
}

TEST_CASE("so it is without windows, unless peers are trusted", "[spy][pipeline]") {
  const bool trusted = GENERATE(false, true);
  in_own_process_with_userfaultfd([&] {
    spy::refuse_windows();
    copy_up_to(kCopied);
    setenv("FI_WEFT_WINDOWS", trusted ? "0" : "1", 1);
    const Pair pair;
    const Pages source(kCopied);
    const Pages sink(kCopied);
    REQUIRE((registrations_in(8, pair, source, sink) != 0) == trusted);
    REQUIRE(spy::regions_over(source).size() == (trusted ? 1 : 0));
  });
}

TEST_CASE("a buffer is copied until it is reused, and then cached", "[spy][pipeline]") {
  in_own_process_with_userfaultfd([] {
    copy_up_to(kCopied);
    const Pair pair;
    const Pages source(kCopied);
    const Pages sink(kCopied);
    REQUIRE(registrations_in(1, pair, source, sink) == 0);
    wait_for("both are cached", [&] {
      return registrations_in(1, pair, source, sink) == 0 && !spy::history().binds.empty() &&
             !spy::regions_over(sink).empty();
    });
  });
}

TEST_CASE("a bad buffer fails its send, and is not copied", "[spy][pipeline]") {
  in_own_process([] {
    spy::refuse_windows();
    copy_up_to(kCopied);
    const Pair pair;
    const Pages source(kCopied);
    const Pages sink(kCopied);
    REQUIRE(munmap(source.last(kPage).data(), kPage) == 0);
    pair.receiver->receive({sink});
    pair.sender.send({source});
    REQUIRE(pair.sender.outcome(*pair.receiver) == FI_EFAULT);
  });
}

TEST_CASE("RMA uses a descriptor that covers its buffer", "[spy][pipeline]") {
  const bool covers = GENERATE(true, false);
  in_own_process([&] {
    forbid_userfaultfd();
    const Pair pair(std::make_shared<Domain>(Path::kRead, FI_MR_LOCAL));
    const Pages source(kCopied);
    const Pages sink(kCopied);
    const unsigned pattern = fill(source);
    const auto remote = pair.domain->region(source, FI_REMOTE_READ);
    const auto local = pair.domain->region(sink.first(covers ? kCopied : kLarge), FI_READ);
    spy::forget();
    ok(fi_read(pair.sender.ep.get(), Span(sink).data(), kCopied, fi_mr_desc(local.get()),
               pair.sender.peer, address_of(source), fi_mr_key(remote.get()), nullptr),
       "fi_read");
    REQUIRE(pair.sender.outcome(*pair.receiver) == 0);
    REQUIRE(holds(sink, pattern));
    REQUIRE(spy::registrations_of(sink) == (covers ? 0 : 1));
  });
}

}  // namespace weft::memory_test
