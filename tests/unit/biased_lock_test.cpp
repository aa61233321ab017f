#include "softverbs/biased_lock.hpp"

#include <mutex>
#include <thread>

#include "tests/support/process.hpp"
#include "util/deadline.hpp"

namespace weft::test {

// The intruder waits each time until the favourite has had long enough to get its bias back.
TEST_CASE("a biased lock keeps out a thread that comes now and then") {
  constexpr size_t kIntrusions = 200;
  constexpr size_t kTurnsBetween = size_t{3} * 4096;
  softverbs::BiasedLock::allow_bias();
  softverbs::BiasedLock lock;
  std::atomic<size_t> turns = 0;
  std::atomic<bool> done = false;
  size_t total = 0;
  const auto add_one = [&](bool slowly) {
    const std::lock_guard guard(lock);
    const size_t before = total;
    slowly ? std::this_thread::yield() : cpu_relax();
    total = before + 1;
  };
  std::thread favourite([&] {
    for (; !done; ++turns) add_one(false);
  });
  const Deadline deadline(std::chrono::seconds(60));
  for (size_t i = 0; i < kIntrusions; ++i) {
    const size_t next = turns + kTurnsBetween;
    while (turns < next && !deadline.passed()) std::this_thread::yield();
    add_one(true);
  }
  done = true;
  favourite.join();
  CHECK(total == turns + kIntrusions);
}

}  // namespace weft::test
