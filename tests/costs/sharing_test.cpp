// Threads on separate endpoints and CQs of one domain share no written cache line, and so no lock.

#include <sys/prctl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/costs/fixture.hpp"
#include "tests/costs/heap.hpp"
#include "tests/costs/tracer.hpp"

namespace weft::cost_test {
namespace {

// Enough for signaled sends, reposted receives and returned credits to come round.
constexpr size_t kTracedRounds = 72;
constexpr size_t kWarmUpRounds = 1024;

// What one thread would use. It is copied to the stack, so that only weft's data is traced.
class Game {
 public:
  Game(const Endpoint& one, const Endpoint& other)
      : sides_{{{one.ep, one.tx_cq, one.address}, {other.ep, other.tx_cq, other.address}}} {}

  // Returns whether all went well. It must not throw or allocate.
  bool play(size_t rounds) const {
    for (uint64_t round = 0; round < rounds; ++round) {
      if (!pass(sides_[0], sides_[1], round) || !pass(sides_[1], sides_[0], round)) return false;
    }
    return true;
  }

 private:
  struct Side {
    fid_ep* ep;
    fid_cq* cq;
    fi_addr_t address;
  };

  static bool completes(const Side& side) {
    constexpr int kMostPolls = 1000;
    fi_cq_tagged_entry entry;
    ssize_t count = -FI_EAGAIN;
    for (int i = 0; i < kMostPolls && count == -FI_EAGAIN; ++i) {
      count = fi_cq_read(side.cq, &entry, 1);
    }
    return count == 1;
  }

  static bool is_quiet(const Side& side) {
    fi_cq_tagged_entry entry;
    return fi_cq_read(side.cq, &entry, 1) == -FI_EAGAIN;
  }

  // Mostly injects. Some are sends with a completion, and some arrive before their receive.
  static bool pass(const Side& from, const Side& to, uint64_t round) {
    uint64_t arrived = ~round;
    const auto receive = [&] {
      return fi_trecv(to.ep, &arrived, sizeof arrived, nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr) == 0;
    };
    const auto send = [&] {
      if (round % 8 != 1) return fi_tinject(from.ep, &round, sizeof round, to.address, 0) == 0;
      const iovec iov{&round, sizeof round};
      const fi_msg_tagged message{.msg_iov = &iov, .iov_count = 1, .addr = to.address};
      return fi_tsendmsg(from.ep, &message, FI_COMPLETION) == 0 && completes(from);
    };
    const bool posted = round % 8 == 2 ? send() && is_quiet(to) && receive() : receive() && send();
    return posted && completes(to) && arrived == round && (round % 4 != 0 || is_quiet(to));
  }

  std::array<Side, 2> sides_;
};

// A thread that sleeps holds none of the data path's locks, which a forked child would inherit.
bool other_threads_sleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    const bool own = task.path().filename() == std::to_string(gettid());
    if (!own && status.find(") S ") == status.npos) return false;
  }
  return true;
}

Trace trace_of(const Game game, size_t rounds) {
  bool played = false;
  Trace found = trace([&] { played = game.play(rounds); });
  REQUIRE(played);
  const size_t written =
      std::ranges::count_if(found.lines, [](auto& at) { return at.second.written; });
  show_figure("lines touched for a pair", found.lines.size());
  show_figure("of those written", written);
  // Both endpoints and their CQs are written, and some tables are only read.
  REQUIRE(written >= 8);
  REQUIRE(found.lines.size() >= written + 8);
  return found;
}

// A paragraph for each line that both touch and either writes.
std::string conflicts_between(const Trace& first, const Trace& second) {
  std::string text;
  for (const auto& [line, touch] : first.lines) {
    const auto other = second.lines.find(line);
    if (other == second.lines.end() || !(touch.written || other->second.written)) continue;
    text += "A: " + describe(touch) + "\nB: " + describe(other->second) + "\n\n";
  }
  return text;
}

// What lies next to a block of the heap is a matter of luck. So this gives a paragraph for each
// write whose line could have a part of another block in it.
std::string exposed_writes(const Trace& found) {
  std::string text;
  for (const Touch& touch : found.writes) {
    const std::optional<heap::Block> block = heap::block_at(touch.address);
    if (!block || block->owns_line_of(touch.address)) continue;
    text += "At " + std::to_string(touch.address - block->start) + " in a block of " +
            std::to_string(block->size) + " bytes: " + describe(touch) + "\n\n";
  }
  return text;
}

using Judge = std::function<void(const Trace& first, const Trace& second)>;

// One thread makes everything, for the two pairs in turn, so that their objects lie side by side.
void judge_two_pairs(bool one_cq, size_t traced_rounds, const Judge& judge) {
  heap::start_log();
  const Domain domain(FI_THREAD_SAFE);
  Endpoint a0(domain);
  Endpoint b0(domain, {.cq = one_cq ? a0.tx_cq : nullptr});
  Endpoint a1(domain);
  Endpoint b1(domain);
  deliver(a0, a1);
  const Pages word(8);
  b1.receive(word);
  ok(b0.send(b1.address, word, FI_INJECT), "fi_tsendmsg");
  wait_for("a connection", [&] { return a0.poll(), b0.poll(), b1.poll(), !b1.received.empty(); });
  const Game a(a0, a1);
  const Game b(b0, b1);
  for (const size_t rounds : {size_t{1}, size_t{8}, kWarmUpRounds}) {
    REQUIRE((a.play(rounds) && b.play(rounds)));
  }
  wait_for("the service threads", other_threads_sleep);
  REQUIRE((a.play(1) && b.play(1)));

  test::Child without_threads([&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Trace first = trace_of(a, traced_rounds);
    judge(first, trace_of(b, traced_rounds));
    return true;
  });
  REQUIRE(without_threads.status() == 0);
}

}  // namespace

TEST_CASE("two pairs of endpoints in one domain share no written cache line", "[sharing]") {
  on_devices("soft0", [] {
    judge_two_pairs(false, kTracedRounds, [](const Trace& first, const Trace& second) {
      const std::string faults = conflicts_between(first, second) + exposed_writes(first);
      if (!faults.empty()) FAIL(faults);
    });
  });
}

TEST_CASE("two pairs that have a CQ in common are seen to share a line", "[sharing]") {
  on_devices("soft0", [] {
    judge_two_pairs(true, 2, [](const Trace& first, const Trace& second) {
      REQUIRE_FALSE(conflicts_between(first, second).empty());
    });
  });
}

TEST_CASE("a write near either end of an unaligned block is seen to be exposed", "[sharing]") {
  in_own_process([] {
    using Words = std::array<uint64_t, 16>;
    struct alignas(kLineSize) Aligned : Words {};
    heap::start_log();
    const auto plain = std::make_unique<Words>();
    const auto aligned = std::make_unique<Aligned>();
    const auto is_exposed = [](uint64_t& word) {
      return !exposed_writes(trace([&] { word = 1; })).empty();
    };
    REQUIRE((is_exposed(plain->front()) && is_exposed(plain->back())));
    REQUIRE_FALSE(is_exposed(plain->at(8)));
    REQUIRE_FALSE((is_exposed(aligned->front()) || is_exposed(aligned->back())));
  });
}

}  // namespace weft::cost_test
