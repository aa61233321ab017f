#include <sys/prctl.h>

#include <future>

#include "tests/memory/fixture.hpp"
#include "tests/memory/spy.hpp"
#include "tests/support/process.hpp"

namespace weft::memory_test {
namespace {

// It shares its parent's pages, and whatever descriptors it inherits, until it is killed.
test::Child idle_child() {
  return test::Child([] { return prctl(PR_SET_PDEATHSIG, SIGKILL), sleep(60) == 0; });
}

// Returns how many children went wrong.
int fork_and_run_commands(Span buffer) {
  int wrong = 0;
  for (int i = 0; i < (on_soft_roce() ? 3 : 20); ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(30);
      std::memset(buffer.data(), 0, buffer.size());
      _exit(munmap(buffer.data(), buffer.size()));
    }
    int status = -1;
    waitpid(child, &status, 0);
    wrong += status != 0 || std::system("exit 0") != 0 ? 1 : 0;
  }
  return wrong;
}

}  // namespace

TEST_CASE("libibverbs prepares for a fork only where the kernel does not", "[spy][fork]") {
  for (const bool is_old_kernel : {false, true}) {
    in_own_process([&] {
      if (is_old_kernel) spy::claim_no_copy_on_fork();
      const Pair pair;
      REQUIRE(pair.delivers(Pages(), Pages()));
      REQUIRE(spy::prepared_for_fork() == is_old_kernel);
    });
  }
}

// A write after a fork could move the parent to a copy of a page that the device still has.
TEST_CASE("a fork at any point of a transfer leaves the parent's data intact", "[fork]") {
  in_own_process([] {
    const Pair pair;
    const Pages source;
    const Pages sink;
    for (int use = 0; use < kUsesToCache; ++use) REQUIRE(pair.delivers(source, sink));
    const test::Child between = idle_child();
    REQUIRE(pair.delivers(source, sink));

    const unsigned pattern = fill(source);
    pair.sender.send({source});
    const test::Child after_the_offer = idle_child();
    pair.receiver->receive({sink});
    pair.receiver->drive();
    const test::Child during_the_read = idle_child();
    pair.finish();
    REQUIRE(holds(sink, pattern));
    fill(sink);
    REQUIRE(pair.delivers(source, sink));
  });
}

TEST_CASE("so do fork and system in another thread", "[fork]") {
  in_own_process([] {
    const Pair pair;
    const Pages both(2 * kLarge);
    auto wrong = std::async(std::launch::async, fork_and_run_commands, Span(both));
    wait_for("the children", [&] {
      REQUIRE(pair.delivers(both.first(kLarge), both.last(kLarge)));
      return wrong.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    REQUIRE(wrong.get() == 0);
  });
}

TEST_CASE("a child opens its own endpoint, or gets an error code", "[fork]") {
  in_own_process([] {
    const Pair pair;
    const Pages source;
    const Pages sink;
    for (int use = 0; use < kUsesToCache; ++use) REQUIRE(pair.delivers(source, sink));
    in_own_process([&] {
      std::optional<Pair> own;
      try {
        own.emplace();
      } catch (const Refused&) {
        if (device_name() == "soft0") throw;  // which has nothing that a child cannot make anew
        return;
      }
      REQUIRE(own->delivers(source, sink));
      map_at(source);
      REQUIRE(own->delivers(source, sink));
    });
    map_at(sink);
    REQUIRE(pair.delivers(source, sink));
  });
}

// If the child kept the userfaultfd open, the munmap would wait for a monitor that has gone.
TEST_CASE("a parent that has closed everything can free its buffers", "[fork]") {
  in_own_process([] {
    const Pages source;
    std::optional<Pair> pair(std::in_place);
    for (int use = 0; use < kUsesToCache; ++use) REQUIRE(pair->delivers(source, Pages()));
    const test::Child child = idle_child();
    pair.reset();
    alarm(30);
    REQUIRE(munmap(source.data(), source.size()) == 0);
  });
}

}  // namespace weft::memory_test
