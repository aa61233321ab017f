// A buffer's pages are replaced between two transfers. Only a device that pins pages would deliver
// the old ones, so each case also checks that the buffer was registered again.

#include <fcntl.h>
#include <malloc.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <array>
#include <climits>
#include <thread>

#include "tests/memory/page_faults.hpp"
#include "tests/memory/spy.hpp"
#include "tests/memory/watch.hpp"
#include "tests/support/skip.hpp"
#include "util/fd.hpp"

namespace weft::memory_test {
namespace {

enum class Role { kSource, kSink };

struct Change {
  const char* name;
  void (*replace)(Span);
  void (*prepare)(Span) = [](Span /*private_and_anonymous*/) {};
};

Span middle_page(Span span) { return span.subspan(span.size() / 2, kPage); }
void unmap(Span span) { REQUIRE(munmap(span.data(), span.size()) == 0); }
void map_over(Span span) { map_at(span); }
void map_again(Span span) { unmap(span), map_at(span); }
void advise(Span span, int advice) { REQUIRE(madvise(span.data(), span.size(), advice) == 0); }

void move_pages(Span from, Span to, int flags = 0) {
  REQUIRE(mremap(from.data(), from.size(), to.size(), MREMAP_MAYMOVE | MREMAP_FIXED | flags,
                 to.data()) == to.data());
}

void shrink_and_grow(Span span) {
  REQUIRE(mremap(span.data(), span.size(), kPage, 0) == span.data());
  REQUIRE(mremap(span.data(), kPage, span.size(), 0) == span.data());
}

void map_by_system_call(Span span) {
  REQUIRE(syscall(SYS_mmap, span.data(), span.size(), kReadWrite, kPrivate | MAP_FIXED, -1, 0) ==
          static_cast<long>(address_of(span)));
}

void unmap_by_system_call(Span span) {
  REQUIRE(syscall(SYS_munmap, span.data(), span.size()) == 0);
  map_by_system_call(span);
}

void attach_and_detach(Span span) { attach_segment(span), detach_segment(span); }

int backing_file() {
  static const Fd file(memfd_create("buffer", 0), "memfd_create");
  return file.get();
}

void truncate_file(Span span) {
  REQUIRE(ftruncate(backing_file(), 0) == 0);
  REQUIRE(ftruncate(backing_file(), std::ssize(span)) == 0);
}

void punch_file(Span span) {
  REQUIRE(fallocate(backing_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                    std::ssize(span)) == 0);
}

template <int kFlags>
void map_file(Span span) {
  truncate_file(span);
  map_at(span, kFlags, backing_file());
}

constexpr std::array kPrivateChanges{
    Change{"munmap", map_again},
    Change{"munmap of one page", [](Span span) { map_again(middle_page(span)); }},
    Change{"MAP_FIXED", map_over},
    Change{"MAP_FIXED on the last page", [](Span span) { map_over(span.last(kPage)); }},
    Change{"mremap away", [](Span span) { move_pages(span, Pages()), map_at(span); }},
    Change{"mremap onto it", [](Span span) { move_pages(Pages(), span); }},
    Change{"MREMAP_DONTUNMAP", [](Span span) { move_pages(span, Pages(), MREMAP_DONTUNMAP); }},
    Change{"mremap smaller and larger", shrink_and_grow},
    Change{"MADV_DONTNEED", [](Span span) { advise(span, MADV_DONTNEED); }},
    Change{"MADV_DONTNEED of one page",
           [](Span span) { advise(span.first(kPage), MADV_DONTNEED); }},
    Change{"a raw mmap", map_by_system_call},
    Change{"a raw munmap", unmap_by_system_call},
};

// userfaultfd reports none of these.
constexpr std::array kSilentChanges{
    Change{"SHM_REMAP", attach_segment},
    Change{"SHM_REMAP of the first page", [](Span span) { attach_segment(span.first(kPage)); }},
    Change{"SHM_REMAP of a middle page", [](Span span) { attach_segment(middle_page(span)); }},
    Change{"SHM_REMAP of the last page", [](Span span) { attach_segment(span.last(kPage)); }},
    Change{"SHM_REMAP, shmdt and mmap", attach_and_detach},
    Change{"the same on a middle page", [](Span span) { attach_and_detach(middle_page(span)); }},
};

constexpr std::array kUnwatchedChanges{
    Change{"shared: MADV_REMOVE", [](Span span) { advise(span, MADV_REMOVE); },
           [](Span span) { map_at(span, MAP_SHARED | MAP_ANONYMOUS); }},
    Change{"shared: the last page only", [](Span span) { advise(span.last(kPage), MADV_REMOVE); },
           [](Span span) { map_at(span.last(kPage), MAP_SHARED | MAP_ANONYMOUS); }},
    Change{"SysV: shmdt", detach_segment, attach_segment},
    Change{"SysV: SHM_REMAP", attach_segment, attach_segment},
    Change{"a shared file: a hole", punch_file, map_file<MAP_SHARED>},
    Change{"a shared file: truncation", truncate_file, map_file<MAP_SHARED>},
    Change{"a private file: truncation", truncate_file, map_file<MAP_PRIVATE>},
};

bool delivers_as(Role role, const Pair& pair, Span buffer, Span other) {
  return role == Role::kSource ? pair.delivers(buffer, other) : pair.delivers(other, buffer);
}

void require_fresh(const Pair& pair, Role role, Span buffer, const std::function<void()>& replace) {
  const Pages other;
  for (int use = 0; use < kUsesToCache; ++use) REQUIRE(delivers_as(role, pair, buffer, other));
  spy::forget();
  replace();
  REQUIRE(delivers_as(role, pair, buffer, other));
  REQUIRE(spy::registrations_of(buffer) > 0);
}

void require_fresh(const Pair& pair, std::span<const Change> changes) {
  for (const Change& change : changes) {
    for (const Role role : {Role::kSource, Role::kSink}) {
      CAPTURE(change.name, role, pair.domain->path);
      const Pages buffer;
      change.prepare(buffer);
      require_fresh(pair, role, buffer, [&] { change.replace(buffer); });
    }
  }
}

// Linux 6.13 added these.
constexpr int kGuardInstall = 102;
constexpr int kGuardRemove = 103;

void guard_and_unguard(Span span) { advise(span, kGuardInstall), advise(span, kGuardRemove); }

void regrow_over_segment(Span span) {
  attach_segment(span.last(kPage));
  REQUIRE(shmdt(span.last(kPage).data()) == 0);
  REQUIRE(mremap(span.data(), span.size() - kPage, span.size(), 0) == span.data());
}

// For a change that leaves the mapping as it was, and gives no event. A source's new pages are
// faulted in before the transfer, and a sink's are still missing.
void require_fresh_in_same_mapping(void (*replace)(Span), size_t size = kLarge) {
  report_page_faults();
  const Pair pair;
  for (const Role role : {Role::kSource, Role::kSink}) {
    CAPTURE(role);
    const Pages buffer(size);
    const Pages other(size);
    // The first change also faults in the code that makes it, which would hide a missing page.
    for (int round = 0; round < 3; ++round) {
      wait_for("a cache hit", [&] {
        spy::forget();
        REQUIRE(delivers_as(role, pair, buffer, other));
        return spy::registrations_of(buffer) == 0;
      });
      replace(buffer);
      REQUIRE(delivers_as(role, pair, buffer, other));
      REQUIRE(spy::registrations_of(buffer) > 0);
    }
  }
}

// Returns as soon as the address is free, when the other thread is usually still inside munmap.
std::jthread map_again_in_a_race(Span span) {
  std::jthread unmapper([span] { munmap(span.data(), span.size()); });
  wait_for("the address to be free", [&] {
    return mmap(span.data(), span.size(), kReadWrite, kPrivate | MAP_FIXED_NOREPLACE, -1, 0) ==
           span.data();
  });
  return unmapper;
}

}  // namespace

TEST_CASE("replaced pages are never used, on any path", "[spy][stale]") {
  in_own_process([] {
    for (const Path path : kPaths) require_fresh(Pair(path), kPrivateChanges);
  });
}

TEST_CASE("shared, SysV and file-backed memory is never stale", "[spy][stale]") {
  in_own_process([] {
    for (const Path path : {Path::kRdm, Path::kMsgWithRegions}) {
      require_fresh(Pair(path), kUnwatchedChanges);
    }
  });
}

TEST_CASE("a SysV segment attached over a buffer is not stale, on any path", "[spy][stale]") {
  in_own_process([] {
    for (const Path path : kPaths) require_fresh(Pair(path), kSilentChanges);
  });
}

TEST_CASE("nor is it once another use has the new pages watched", "[spy][stale]") {
  in_own_process_with_userfaultfd([] {
    const Pair pair;
    const Domain other;
    for (const Role role : {Role::kSource, Role::kSink}) {
      const Pages buffer;
      require_fresh(pair, role, buffer, [&] {
        attach_and_detach(buffer);
        cache(other, buffer);
        spy::forget();
      });
    }
  });
}

TEST_CASE("nor is it once mremap has grown the mapping back over the segment", "[spy][stale]") {
  in_own_process_with_userfaultfd([] {
    require_fresh_in_same_mapping(regrow_over_segment);
    require_fresh_in_same_mapping(regrow_over_segment, 5 * kMiB);
  });
}

TEST_CASE("pages that a guard region removed are not stale", "[spy][stale]") {
  if (madvise(nullptr, 0, kGuardInstall) != 0) {
    return test::report_skip("guard regions need Linux 6.13");
  }
  in_own_process_with_userfaultfd([] {
    require_fresh_in_same_mapping(guard_and_unguard);
    require_fresh_in_same_mapping([](Span span) { guard_and_unguard(middle_page(span)); });
  });
}

TEST_CASE("nothing is stale or cached on a host without userfaultfd", "[spy][stale]") {
  in_own_process([] {
    forbid_userfaultfd();
    const Pair pair;
    require_fresh(pair, kPrivateChanges);
    const Pages both(2 * kLarge);
    for (int use = 0; use < kUsesToCache; ++use) {
      REQUIRE(pair.delivers(both.first(kLarge), both.last(kLarge)));
    }
    REQUIRE(spy::regions_over(both).empty());
  });
}

TEST_CASE("a heap that shrank and grew again is not stale", "[spy][stale]") {
  in_own_process([] {
    const Pair pair;
    // Gives malloc enough room that it leaves the break alone.
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_MMAP_MAX, 0);
    std::vector<char>().reserve(16 * kMiB);
    sbrk(static_cast<intptr_t>(kPage - reinterpret_cast<uintptr_t>(sbrk(0)) % kPage));
    for (const Role role : {Role::kSource, Role::kSink}) {
      const Span top(static_cast<std::byte*>(sbrk(kLarge)), kLarge);
      require_fresh(pair, role, top, [&] {
        REQUIRE(sbrk(-std::ssize(top)) == top.data() + kLarge);
        REQUIRE(sbrk(kLarge) == top.data());
      });
    }
  });
}

TEST_CASE("an address that one thread maps as another unmaps it is not stale", "[spy][stale]") {
  in_own_process([] {
    const Pair pair;
    const Pages buffer;
    for (int round = 0; round < (on_soft_roce() ? 40 : 400); ++round) {
      std::jthread unmapper;
      require_fresh(pair, round % 2 == 0 ? Role::kSource : Role::kSink, buffer,
                    [&] { unmapper = map_again_in_a_race(buffer); });
    }
  });
}

TEST_CASE("pages replaced under an open region are not stale for the next", "[spy][stale]") {
  in_own_process([] {
    const Pair pair(Path::kMsgWithRegions);
    const Pages buffer;
    pair.domain->region(buffer, FI_SEND | FI_RECV);
    const auto held = pair.domain->region(buffer, FI_SEND | FI_RECV);
    for (const Role role : {Role::kSource, Role::kSink}) {
      require_fresh(pair, role, buffer, [&] { map_at(buffer); });
    }
  });
}

// Until its first write, such a buffer is the kernel's shared page of zeros.
TEST_CASE("a buffer that was sent before its first write is not stale", "[spy][stale]") {
  in_own_process([] {
    for (const Path path : {Path::kRdm, Path::kWrite, Path::kMsg}) {
      const Pair pair(path);
      for (const int protection : {kReadWrite, PROT_READ}) {
        CAPTURE(path, protection);
        const Pages source;
        const Pages sink;
        protect(source, protection);
        for (int use = 0; use < kUsesToCache; ++use) pair.transfer(source, sink);
        protect(source, kReadWrite);
        REQUIRE(pair.delivers(source, sink));
      }
    }
  });
}

}  // namespace weft::memory_test
