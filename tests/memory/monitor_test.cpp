// The thread that reads userfaultfd, and what watching does to the application.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include <atomic>

#include "tests/memory/spy.hpp"
#include "tests/memory/watch.hpp"
#include "tests/support/catch.hpp"
#include "util/fd.hpp"

namespace weft::memory_test {
namespace {

constinit std::atomic<const char*> audited_thread = nullptr;
constinit std::atomic<size_t> audited_calls = 0;

void audit_allocator_call() {
  const char* audited = audited_thread;
  std::array<char, 16> name{};
  if (audited == nullptr || prctl(PR_GET_NAME, name.data()) != 0) return;
  if (std::strcmp(name.data(), audited) == 0) ++audited_calls;
}

size_t allocator_calls_by(const char* thread, const std::function<void()>& action) {
  audited_thread = thread;
  action();
  audited_thread = nullptr;
  return audited_calls.exchange(0);
}

std::string first_bytes_of_libc_calls() {
  std::string code;
  for (const char* name : {"mmap", "munmap", "mremap", "madvise", "brk", "sbrk", "shmat", "shmdt",
                           "syscall", "malloc", "free"}) {
    code.append(static_cast<const char*>(dlsym(RTLD_NEXT, name)), 16);
  }
  return code;
}

}  // namespace

// These pass each call on to glibc, or to a preloaded allocator.
extern "C" void* malloc(size_t size) noexcept {
  static auto* const next = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "malloc"));
  audit_allocator_call();
  return next(size);
}

extern "C" void free(void* block) noexcept {
  static auto* const next = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, "free"));
  audit_allocator_call();
  next(block);
}

TEST_CASE("the monitor never calls the allocator, and patches nothing", "[spy][monitor]") {
  in_own_process_with_userfaultfd([] {
    const std::string code = first_bytes_of_libc_calls();
    const Domain domain;
    const Pages buffer;
    const auto churn = [&] {
      for (int i = 0; i < 20; ++i) cache(domain, buffer), map_at(buffer);
    };
    prctl(PR_SET_NAME, "application");
    REQUIRE(allocator_calls_by("application", churn) > 0);
    REQUIRE(allocator_calls_by("weft-memory", churn) == 0);
    REQUIRE((first_bytes_of_libc_calls() == code));
  });
}

// Nobody resolves faults, so one that waited would wait for ever, or fail if it is the kernel's.
TEST_CASE("page faults in watched memory do not wait", "[spy][monitor]") {
  in_own_process_with_userfaultfd([] {
    drop_capabilities();
    const Domain domain;
    const Pages pages(3 * kLarge);
    const Spans parts = pages.split(3);
    cache(domain, parts[0]);
    REQUIRE(madvise(parts[0].data(), kLarge, MADV_DONTNEED) == 0);
    for (const Span part : {parts[0], parts[1]}) REQUIRE(holds(part, fill(part)));
    const Fd zeros(open("/dev/zero", O_RDONLY), "open");
    REQUIRE(read(zeros.get(), parts[2].data(), kLarge) == std::ssize(parts[2]));
  });
}

TEST_CASE("the application's mremap and mprotect still work", "[spy][monitor]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(64 * kPage);
    const Span half = pages.first(pages.size() / 2);
    REQUIRE(munmap(half.data() + half.size(), half.size()) == 0);
    const unsigned pattern = fill(half);
    for (size_t at = kPage; at < half.size(); at += 2 * kPage) cache(domain, half.subspan(at, 100));

    protect(half.subspan(kPage, 3 * kPage), PROT_NONE);
    protect(half, kReadWrite);
    let_cache_idle();
    REQUIRE(mappings_within(pages) == 1);
    REQUIRE(mremap(half.data(), half.size(), pages.size(), 0) == pages.data());
    cache(domain, pages);
    const Pages moved(2 * pages.size());
    REQUIRE(mremap(pages.data(), pages.size(), moved.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                   moved.data()) == moved.data());
    REQUIRE(holds(moved.first(half.size()), pattern));
  });
}

// An allocator reserves address space, and opens it bit by bit.
TEST_CASE("so does mremap of a mapping that was in parts when it was watched", "[spy][monitor]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages pages(2 * kLarge);
    protect(pages.last(kLarge), PROT_NONE);
    cache(domain, pages.first(kLarge));
    protect(pages, kReadWrite);
    let_cache_idle();
    REQUIRE(mremap(pages.data(), pages.size(), 2 * pages.size(), 0) == pages.data());
  });
}

TEST_CASE("no change is lost when thousands come between two transfers", "[spy][monitor]") {
  in_own_process_with_userfaultfd([] {
    const Domain domain;
    const Pages quiet;
    const Pages busy(kPage);
    cache(domain, quiet);
    cache(domain, busy);
    REQUIRE(madvise(quiet.data(), quiet.size(), MADV_DONTNEED) == 0);
    for (int i = 0; i < 2100; ++i) madvise(busy.data(), busy.size(), MADV_DONTNEED);
    spy::forget();
    domain.region(quiet, FI_RECV);
    REQUIRE(spy::registrations_of(quiet) == 1);
  });
}

}  // namespace weft::memory_test
