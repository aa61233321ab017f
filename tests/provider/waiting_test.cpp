// Several threads that wait on one CQ or counter.

#include <dlfcn.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <list>
#include <thread>

#include "tests/provider/fixture.hpp"
#include "tests/support/skip.hpp"

namespace weft::test {
namespace {

constexpr int kWaitMilliseconds = 60'000;

// A thread whose sleep can be seen, and whose turns on a CPU can be counted.
class Waiter {
 public:
  explicit Waiter(std::function<void()> body)
      : thread_([this, body = std::move(body)] {
          id_ = gettid();
          body();
          over_ = true;
        }) {}
  ~Waiter() { thread_.join(); }

  bool over() const { return over_; }
  bool sleeps() const { return field("State:") == "S"; }
  size_t turns() const {
    return std::stoul(field("voluntary_ctxt_switches:")) +
           std::stoul(field("nonvoluntary_ctxt_switches:"));
  }
  void cancel() { pthread_cancel(thread_.native_handle()); }

 private:
  std::string field(const std::string& name) const {
    std::ifstream status("/proc/self/task/" + std::to_string(id_) + "/status");
    std::string word;
    while (status >> word && word != name) {
    }
    return status >> word ? word : "";
  }

  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> over_ = false;
  std::thread thread_;
};

bool all_sleep(const std::list<Waiter>& waiters) {
  return eventually([&] { return std::ranges::all_of(waiters, &Waiter::sleeps); });
}

// An endpoint whose CQ can be slept on.
struct Sleepy : Stack {
  Sleepy() : Stack(query(make_hints(FI_EP_RDM).get())) {
    fi_cq_attr attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC};
    fi_av_attr table{};
    fid_av* av = nullptr;
    REQUIRE(fi_cq_open(domain, &attr, &cq, nullptr) == 0);
    REQUIRE(fi_av_open(domain, &table, &av, nullptr) == 0);
    REQUIRE(fi_endpoint(domain, info.get(), &ep, nullptr) == 0);
    opened.insert(opened.end(), {&cq->fid, &av->fid, &ep->fid});
    REQUIRE(fi_ep_bind(ep, &av->fid, 0) == 0);
    REQUIRE(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) == 0);
    REQUIRE(fi_enable(ep) == 0);
  }

  ssize_t read(int timeout = kWaitMilliseconds) const {
    fi_cq_tagged_entry entry{};
    return fi_cq_sread(cq, &entry, 1, nullptr, timeout);
  }
  void post_receive() const {
    REQUIRE(fi_trecv(ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr) == 0);
  }

  fid_ep* ep = nullptr;
};

}  // namespace

TEST_CASE("a message does not wake every thread that sleeps on its CQ") {
  constexpr size_t kReaders = 8;
  constexpr size_t kMessages = 20;
  const Sleepy receiver;
  const Rdm sender;
  const fi_addr_t to = sender.insert(name_of(&receiver.ep->fid));
  std::atomic<size_t> taken = 0;
  std::list<Waiter> readers;
  for (size_t i = 0; i < kReaders; ++i) {
    readers.emplace_back([&] {
      while (taken <= kMessages && receiver.read() == 1) ++taken;
    });
  }

  // How many readers a message has run. The first one also makes the connection.
  const auto woken_by_a_message = [&] {
    receiver.post_receive();
    CHECK(all_sleep(readers));
    std::vector<size_t> before;
    for (const Waiter& reader : readers) before.push_back(reader.turns());
    const size_t expected = taken + 1;
    CHECK(fi_tinject(sender.ep, nullptr, 0, to, 0) == 0);
    CHECK(eventually([&] { return sender.drive(), taken == expected; }));
    CHECK(all_sleep(readers));
    auto turns = before.begin();
    return std::ranges::count_if(readers, [&](auto& one) { return one.turns() != *turns++; });
  };
  woken_by_a_message();
  size_t woken = 0;
  for (size_t i = 1; i < kMessages; ++i) woken += woken_by_a_message();
  CHECK(woken <= 3 * kMessages);

  // One signal ends every wait that is under way.
  CHECK(fi_cq_signal(receiver.cq) == 0);
  CHECK(eventually([&] { return std::ranges::all_of(readers, &Waiter::over); }));
}

namespace {

void check_next_reader_takes_over(bool cancelled) {
  const Sleepy receiver;
  const Rdm sender;
  receiver.post_receive();
  std::atomic<ssize_t> result = 0;
  std::list<Waiter> readers;
  readers.emplace_back([&] { receiver.read(cancelled ? kWaitMilliseconds : 100); });
  CHECK(eventually([&] { return readers.front().sleeps() || readers.front().over(); }));
  const Waiter& second = readers.emplace_back([&] { result = receiver.read(); });
  CHECK(eventually([&] { return second.sleeps(); }));
  if (cancelled) readers.front().cancel();
  readers.pop_front();
  CHECK(fi_tinject(sender.ep, nullptr, 0, sender.insert(name_of(&receiver.ep->fid)), 0) == 0);
  CHECK(eventually([&] { return result == 1; }));
}

}  // namespace

TEST_CASE("a reader takes over from one that has timed out") {
  check_next_reader_takes_over(false);
}

TEST_CASE("a reader takes over from one that has been cancelled") {
  if (dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr)
    return report_skip("TSan sees no more locks in a thread that was cancelled in poll()");
  check_next_reader_takes_over(true);
}

TEST_CASE("each thread that waits on a counter returns at its own threshold") {
  Stack stack(query(make_hints(FI_EP_RDM).get()));
  fi_cntr_attr attr{.wait_obj = FI_WAIT_UNSPEC};
  fid_cntr* counter = nullptr;
  REQUIRE(fi_cntr_open(stack.domain, &attr, &counter, nullptr) == 0);
  stack.opened.push_back(&counter->fid);
  std::atomic<int> successes = 0;
  std::list<Waiter> waiters;
  for (const uint64_t threshold : {3, 2, 1}) {
    waiters.emplace_back([&, threshold] {
      successes += fi_cntr_wait(counter, threshold, kWaitMilliseconds) == 0 ? 1 : 0;
    });
    CHECK(all_sleep(waiters));
  }
  for (int count = 1; count <= 3; ++count) {
    CHECK(fi_cntr_add(counter, 1) == 0);
    CHECK(eventually([&] { return waiters.back().over(); }));
    waiters.pop_back();
    CHECK(successes == count);
  }
}

}  // namespace weft::test
