// A link breaks at every step of every protocol, at either end, and again at every step of the
// recovery. Nothing may be lost, repeated or reordered.

#include "tests/rdm/pair.hpp"

namespace weft::rdm::test {
namespace {

void insist(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("expected that ") + what);
}

Buffer number(uint64_t value) { return {bytes_of(value).begin(), bytes_of(value).end()}; }

// Operations between two nodes, and what must hold in the end.
class Scene {
 public:
  Scene(FakeNetwork& on, uint64_t order) : network(on), a(on, order), b(on, order) {
    network.delayed = true;
  }

  // `late` is whether the receive is posted only after all else has come to rest.
  void message(Node& from, Node& to, Message what, bool late = false) {
    what.seed = ++seeds_;
    const Call& send = from.send(to, what);
    const auto receive = [this, &send, &to, what] {
      const Call& received = to.receive(what.size);
      checks.emplace_back([&send, &received, what] {
        insist(send.succeeded(), "a send succeeds");
        insist(received.received(what.size, what.seed), "messages arrive in order");
      });
    };
    late ? static_cast<void>(afterwards.emplace_back(receive)) : receive();
  }
  void expect_end(const Call& call, int error = 0) {
    checks.emplace_back([&call, error] {
      insist(call.ended && call.entry.err == error, "only the operation at fault fails");
    });
  }
  Segment window() { return b.share(network, memory); }

  FakeNetwork& network;
  Buffer memory = Buffer(kLarge);
  Node a;
  Node b;
  size_t notices = 0;  // that `b` is to get
  std::function<void()> after_each_step = [] {};
  std::vector<std::function<void()>> afterwards;
  std::vector<std::function<void()>> checks;

 private:
  uint64_t seeds_ = 0;
};

void eager(Scene& scene) {
  for (const uint64_t flags :
       {FI_INJECT, 0ULL, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE}) {
    scene.message(scene.a, scene.b, {.flags = flags});
  }
  scene.message(scene.b, scene.a, {.size = kLeastEagerSize});
}

void beyond_the_credits(Scene& scene) {
  for (uint32_t i = 0; i < kLeastCredits; ++i) scene.message(scene.a, scene.b, {});
}

void rendezvous(Scene& scene) {
  scene.message(scene.a, scene.b, {.size = 600});
  scene.message(scene.b, scene.a, {.size = 600});
  scene.message(scene.a, scene.b, {.size = 600}, true);
}

void cancel(Scene& scene) {
  const Call& send = scene.a.send(scene.b, {.size = kLarge, .tag = 9});
  scene.a.cancel(send);
  scene.expect_end(send, FI_ECANCELED);
  scene.message(scene.a, scene.b, {});
}

void write_and_read(Scene& scene) {
  const Segment window = scene.window();
  scene.expect_end(scene.a.access(scene.b, FI_RMA | FI_WRITE, pattern(600, 1), window));
  scene.expect_end(
      scene.a.access(scene.b, FI_RMA | FI_WRITE | FI_DELIVERY_COMPLETE, pattern(600, 2), window));
  const Call& read = scene.a.access(scene.b, FI_RMA | FI_READ, Buffer(600), window);
  scene.expect_end(read);
  scene.checks.emplace_back(
      [&] { insist(read.buffer == pattern(600, 2), "a read sees the last write"); });
}

// The target takes the data as soon as it is told, and uses the memory for something else.
void write_and_tell(Scene& scene, bool by_notice) {
  const uint64_t flags = FI_RMA | FI_WRITE | (by_notice ? FI_REMOTE_CQ_DATA : 0);
  scene.expect_end(scene.a.access(scene.b, flags, pattern(kLarge), scene.window()));
  scene.a.send(scene.b);
  const Call& message = scene.b.receive(8);
  scene.notices = by_notice ? 1 : 0;
  scene.after_each_step = [&, told = false]() mutable {
    if (told || (!message.ended && scene.b.without_context.empty())) return;
    told = true;
    insist(scene.memory == pattern(kLarge), "a write lands before what follows it");
    std::ranges::fill(scene.memory, std::byte{7});
  };
  scene.checks.emplace_back([&] {
    insist(scene.memory == Buffer(kLarge, std::byte{7}), "a write that was seen is not repeated");
  });
}

void atomics(Scene& scene) {
  const Segment window = scene.window();
  for (uint64_t before = 0; before < 4; ++before) {
    const Call& sum = scene.a.access(scene.b, FI_ATOMIC | FI_READ, number(1), window);
    scene.expect_end(sum);
    scene.checks.emplace_back([&, before] {
      insist(sum.buffer == number(before) && scene.memory[0] == std::byte{4},
             "each atomic is applied once");
    });
  }
}

void bad_keys(Scene& scene) {
  const Segment window = scene.window();
  const Segment stale{window.address, window.length, 999};
  scene.message(scene.a, scene.b, {});
  scene.expect_end(
      scene.a.access(scene.b, FI_RMA | FI_WRITE | FI_REMOTE_CQ_DATA, pattern(8), stale), FI_EACCES);
  scene.message(scene.a, scene.b, {});
  scene.expect_end(scene.a.access(scene.b, FI_RMA | FI_READ, Buffer(8), stale), FI_EACCES);
  scene.expect_end(scene.a.access(scene.b, FI_RMA | FI_WRITE, pattern(8), window));
  scene.message(scene.b, scene.a, {.size = 600});
}

struct Story {
  const char* name;
  std::function<void(Scene&)> begin;
  std::function<void(FakeNetwork&)> set_up = [](FakeNetwork& /*as it is*/) {};
};

void like_iwarp(FakeNetwork& network) { network.limits.completes_on_arrival = false; }
void served(FakeNetwork& network) { network.limits.peer_serves_rma = true; }
// Every other link, or all but the first.
template <FakeNetwork::Unreached End, bool Alternates>
void out_of_reach(FakeNetwork& network) {
  network.unreached = [ends = 0]() mutable {
    const int link = ends++ / 2;
    return (Alternates ? link % 2 : link) == 0 ? FakeNetwork::Unreached::kNeither : End;
  };
}
constexpr auto kAwayFromTarget = out_of_reach<FakeNetwork::Unreached::kTarget, false>;
constexpr auto kAwayAndBack = out_of_reach<FakeNetwork::Unreached::kInitiator, true>;
void write_and_send(Scene& scene) { write_and_tell(scene, false); }
void write_with_notice(Scene& scene) { write_and_tell(scene, true); }

const std::vector<Story> kStories{
    {"eager", eager},
    {"beyond the credits", beyond_the_credits},
    {"rendezvous, revoked by the FIN", rendezvous,
     [](FakeNetwork& network) { network.revocation = FakeNetwork::Revocation::kByPeer; }},
    {"rendezvous, revoked as work", rendezvous,
     [](FakeNetwork& network) { network.revocation = FakeNetwork::Revocation::kAsWork; }},
    {"rendezvous in packets", rendezvous, [](FakeNetwork& network) { network.pins = false; }},
    {"cancel", cancel},
    {"write and read", write_and_read},
    {"write and read, like iWARP", write_and_read, like_iwarp},
    {"write and read, served", write_and_read, served},
    {"write and read, emulated", write_and_read, kAwayFromTarget},
    {"write and send", write_and_send},
    {"write and send, emulated on one link", write_and_send, kAwayAndBack},
    {"write with CQ data", write_with_notice},
    {"write with CQ data, like iWARP", write_with_notice, like_iwarp},
    {"write with CQ data, served", write_with_notice, served},
    {"write with CQ data, emulated", write_with_notice, kAwayFromTarget},
    {"atomics", atomics},
    {"bad keys", bad_keys},
    {"bad keys, emulated", bad_keys, kAwayFromTarget},
    {"bad keys, like iWARP", bad_keys, like_iwarp}};

// Each node polls, and then the network takes a step, in turn.
class Performance {
 public:
  explicit Performance(const Story& story, uint64_t order = 0) : scene_(set_up(story), order) {
    scene_.a.send(scene_.b, {.tag = UINT64_MAX});
    scene_.b.receive(8, UINT64_MAX);
    settle(network_, {&scene_.a, &scene_.b});
    story.begin(scene_);
  }

  Scene& scene() { return scene_; }

  // False if all has come to rest before that many steps.
  bool advance(size_t steps) {
    for (; steps != 0 && quiet_ < 6; --steps, ++step_) {
      const bool any =
          step_ % 3 == 2 ? network_.step(step_ / 3) : (step_ % 3 == 0 ? scene_.a : scene_.b).poll();
      quiet_ = any ? 0 : quiet_ + 1;
      scene_.after_each_step();
    }
    return quiet_ < 6;
  }
  // There are four ways: at either end, with or without the other end being told.
  void break_link(size_t way) {
    network_.break_link(way % 2, way / 2 % 2 == 0);
    quiet_ = 0;
  }

  void finish() {
    insist(!advance(10'000), "the protocol comes to rest");
    for (const auto& action : scene_.afterwards) action();
    settle(network_, {&scene_.a, &scene_.b});
    for (const auto& check : scene_.checks) check();
    insist(!scene_.a.has_unexpected() && !scene_.b.has_unexpected(), "no message comes twice");
    insist(scene_.a.without_context.empty() && scene_.b.without_context.size() == scene_.notices,
           "there is no other entry");
    insist(!network_.overrun, "a sender keeps to its credits");
    insist(network_.open_keys() <= 1, "no key outlives its transfer");
  }

 private:
  FakeNetwork& set_up(const Story& story) { return story.set_up(network_), network_; }

  FakeNetwork network_;
  Scene scene_;
  size_t step_ = 0;
  int quiet_ = 0;
};

// Returns how many performances there were.
size_t break_at_each_step(const Story& story) {
  constexpr size_t kStepsOfRecovery = 24;
  for (size_t first = 0, count = 0;; ++first) {
    for (size_t second = 0; second < 4 + kStepsOfRecovery; ++second, ++count) try {
        Performance performance(story);
        if (!performance.advance(first)) return count;
        performance.break_link(first + second);
        if (second >= 4 && performance.advance(second - 3))
          performance.break_link(first + second / 4);
        performance.finish();
      } catch (const std::logic_error& error) {
        FAIL(story.name << ", steps " << first << " and " << second << ": " << error.what());
      }
  }
}

}  // namespace

TEST_CASE("a break at any step, and another in the recovery, changes no outcome", "[replay]") {
  for (const Story& story : kStories) CHECK(break_at_each_step(story) > 200);
}

TEST_CASE("a request of an emulated write does not land after a later write", "[replay]") {
  FakeNetwork network;
  kAwayAndBack(network);
  Pair pair(network);
  pair.connect();
  Buffer memory(8);
  const Segment window = pair.b.share(network, memory);
  const auto run_without_b = [&] {
    for (bool any = true; any; any = pair.a.poll() || network.step()) {
    }
  };
  const Call& first = pair.a.access(pair.b, FI_RMA | FI_WRITE, pattern(8, 1), window);
  const Call& second = pair.a.access(pair.b, FI_RMA | FI_WRITE, pattern(8, 2), window);
  for (int breaks = 0; breaks < 2; ++breaks) {
    while (network.break_link()) {
    }
    run_without_b();
  }
  pair.settle();
  CHECK(std::ranges::count(pair.packets, Op::kRepeat) == 1);
  CHECK((first.succeeded() && second.succeeded() && memory == pattern(8, 2)));
}

TEST_CASE("where writes are ordered, one that is in doubt fails, and is never repeated",
          "[replay]") {
  const Story story{"two writes", [](Scene& /*set up below*/) {}};
  size_t failures = 0;
  for (size_t step = 0; step < 30; ++step) {
    CAPTURE(step);
    Performance performance(story, FI_ORDER_RMA_WAW);
    Scene& scene = performance.scene();
    std::map<uint64_t, int> times_written;
    scene.network.on_write = [&](const Segment& written) { ++times_written[written.length]; };
    const Segment window = scene.window();
    std::vector<const Call*> writes;
    for (const size_t size : {10, 20, 30})
      writes.push_back(&scene.a.access(scene.b, FI_RMA | FI_WRITE, pattern(size), window));
    scene.message(scene.a, scene.b, {});
    performance.advance(step);
    performance.break_link(0);
    performance.finish();
    for (const Call* write : writes) {
      const int times = times_written[write->buffer.size()];
      REQUIRE((write->succeeded() ? times == 1 : times <= 1 && write->entry.err == FI_ECONNRESET));
      failures += write->succeeded() ? 0 : 1;
    }
  }
  CHECK(failures != 0);
}

TEST_CASE("ordered writes that follow a bad key are known not to have landed", "[replay]") {
  Performance performance({"bad keys", bad_keys}, FI_ORDER_RMA_WAW);
  CHECK_NOTHROW(performance.finish());
}

}  // namespace weft::rdm::test
