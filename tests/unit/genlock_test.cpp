#include <thread>
#include <type_traits>
#include <vector>

#include "core/progress.hpp"
#include "tests/support/process.hpp"

namespace weft::test {

static_assert(!std::is_constructible_v<Held, Progress&> && !std::is_copy_constructible_v<Held>,
              "only the lock hands out the token");
static_assert(!std::is_convertible_v<int, Status>, "a positive errno cannot be returned");

TEST_CASE("a real genlock lets one thread at a time use the contexts") {
  Progress progress(GENERATE(LockKind::kMutex, LockKind::kSpin));
  constexpr size_t kThreads = 4;
  constexpr size_t kRounds = 20000;
  size_t total = 0;
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (size_t round = 0; round < kRounds; ++round) {
        progress.with_lock([&](Held& held) {
          Context& context = held.alloc_context({.data = total});
          if (round % 1000 == 0) std::this_thread::yield();
          total = context.data + 1;
          held.free_context(context);
        });
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(total == kThreads * kRounds);
}

TEST_CASE("try_lock fails while another thread holds a real genlock") {
  Genlock lock(GENERATE(LockKind::kMutex, LockKind::kSpin));
  REQUIRE(lock.try_lock());
  bool taken = true;
  std::thread([&] { taken = lock.try_lock(); }).join();
  lock.unlock();
  CHECK_FALSE(taken);
}

#ifndef NDEBUG

template <class Fn>
void check_assertion_fires(const char* words, Fn misuse) {
  const CapturedErrors errors;
  const int status = Child([&] {
                       misuse();
                       return true;
                     }).status();
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT));
  CHECK(errors.count(words) == 1);
}

TEST_CASE(
    "the lock assertion fires when a context is allocated by a thread that is not the owner") {
  Progress progress(GENERATE(LockKind::kNoop, LockKind::kMutex, LockKind::kSpin));
  check_assertion_fires("this thread does not hold the genlock", [&] {
    progress.with_lock([](Held& held) { std::thread([&] { held.alloc_context({}); }).join(); });
  });
}

TEST_CASE("the lock assertion fires when two threads are inside the no-op genlock") {
  Progress progress(LockKind::kNoop);
  check_assertion_fires("calls break the domain's threading model", [&] {
    progress.with_noop_lock([&](Held& /*held*/) {
      std::thread([&] { progress.with_noop_lock([](Held& /*held*/) {}); }).join();
    });
  });
}

#else

static_assert(sizeof(Genlock) == 8, "a release build keeps no owner");

#endif

}  // namespace weft::test
