// How the cost of matching grows with the length of its queues, counted in basic blocks, and what
// the queues allocate. The counts do not depend on the machine's load.

#include <cstdio>
#include <numeric>

#include "tests/growth/meter.hpp"
#include "tests/unit/matching_model.hpp"

namespace weft::growth {
namespace {

constexpr size_t kFew = 3000;
constexpr size_t kMany = 10 * kFew;
constexpr uint64_t kAnyTag = ~uint64_t{0};

// Sources and contexts are never read, so fixed numbers stand for their addresses.
void* address(size_t number) { return reinterpret_cast<void*>(0x55550000A000 + 80 * number); }

struct Message {
  const void* source;
  uint64_t tag;
};

struct Receive {
  const void* source;
  uint64_t tag;
  uint64_t ignore;
  void* user;
};

void describe(Context& context, const Receive& receive) {
  context.source = receive.source;
  context.tag = receive.tag;
  context.ignore = receive.ignore;
  context.user = receive.user;
}

// Receive number i takes message number i, if each side keeps its order or reverses it.
struct Pairs {
  const char* name;
  Receive (*receive)(size_t i, size_t count);
  Message (*message)(size_t i, size_t count);
};

size_t half(size_t i, size_t count) { return i < count / 2 ? 0 : 1; }

Message by_halves(size_t i, size_t count) { return {address(half(i, count)), 7}; }
template <unsigned Bits>
Message above_bits(size_t i, size_t /*count*/) {
  return {address(0), i << Bits | (i * 0x9E3779B9 & ((uint64_t{1} << Bits) - 1))};
}
template <unsigned Bits>
Receive ignoring_bits(size_t i, size_t /*count*/) {
  return {nullptr, i << Bits, (uint64_t{1} << Bits) - 1};
}
// The masks take turns in runs of this length, and every other one names a source.
template <size_t Masks, size_t Run>
Receive with_masks(size_t i, size_t /*count*/) {
  const size_t turn = i / Run % Masks;
  return {turn % 2 == 0 ? nullptr : address(0), i << 40, uint64_t{0x1F} << turn};
}
Message for_any_mask(size_t i, size_t /*count*/) { return {address(0), i << 40}; }

const std::array kPairs{
    Pairs{"distinct tags", ignoring_bits<0>, above_bits<0>},
    Pairs{"one tag, two senders",
          [](size_t i, size_t count) {
            return Receive{address(half(i, count)), 7};
          },
          by_halves},
    Pairs{"any tag, two senders",
          [](size_t i, size_t count) {
            return Receive{address(half(i, count)), 0, kAnyTag};
          },
          by_halves},
    Pairs{"one tag, a sender for each",
          [](size_t i, size_t) {
            return Receive{address(i), 7};
          },
          [](size_t i, size_t) {
            return Message{address(i), 7};
          }},
    Pairs{"8 ignored bits", ignoring_bits<8>, above_bits<8>},
    Pairs{"32 ignored bits", ignoring_bits<32>, above_bits<32>},
    Pairs{"4 ignored bits that tell the messages apart",
          [](size_t i, size_t count) {
            return i == count - 1 ? Receive{nullptr, 16, 15} : Receive{nullptr, half(i, count)};
          },
          [](size_t i, size_t count) {
            return Message{address(0), i == count - 1 ? 16 : half(i, count)};
          }},
    Pairs{"2 masks in turn", with_masks<2, 1>, for_any_mask},
    Pairs{"2 masks in runs of 20", with_masks<2, 20>, for_any_mask},
    Pairs{"8 masks in turn", with_masks<8, 1>, for_any_mask},
    Pairs{"32 masks in turn", with_masks<32, 1>, for_any_mask},
};

// The queues and what is in them. Each operation returns whether it found something.
class Queues {
 public:
  explicit Queues(size_t count) : receives_(count), senders_(count), messages_(count) {}

  bool post(size_t i, const Receive& receive) {
    describe(receives_[i], receive);
    return posted_.add(receives_[i]) == Status::kOk;
  }
  bool match(const Message& message) {
    Context* receive = posted_.find_match(message.source, message.tag);
    if (receive != nullptr) posted_.remove(*receive);
    return receive != nullptr;
  }
  bool cancel(const void* user) { return posted_.take_by_user(user) != nullptr; }

  void keep(size_t i, const Message& message) {
    senders_[i].source = message.source;
    messages_[i].sender = &senders_[i];
    messages_[i].tag = message.tag;
    unexpected_.add(messages_[i]);
  }
  bool take(const Receive& receive) {
    describe(probe_, receive);
    Unexpected* message = unexpected_.find(probe_);
    if (message != nullptr) unexpected_.remove(*message);
    return message != nullptr;
  }

 private:
  std::vector<Context> receives_;
  std::vector<Sender> senders_;
  std::vector<Unexpected> messages_;
  Context probe_{};
  PostedReceives posted_;
  UnexpectedMessages unexpected_;
};

// These workloads return how many of their `count` operations found what they looked for.
size_t post_first(Queues& queues, size_t count, const Pairs& pairs, bool reversed) {
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) queues.post(i, pairs.receive(i, count));
  for (size_t i = 0; i < count; ++i) {
    found += queues.match(pairs.message(reversed ? count - 1 - i : i, count));
  }
  return found;
}

size_t arrive_first(Queues& queues, size_t count, const Pairs& pairs, bool reversed) {
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) queues.keep(i, pairs.message(i, count));
  for (size_t i = 0; i < count; ++i) {
    found += queues.take(pairs.receive(reversed ? count - 1 - i : i, count));
  }
  return found;
}

// Each receive is cancelled by its own context, or by one of two, and `stride` gives the order.
size_t post_and_cancel(Queues& queues, size_t count, size_t stride, bool shared) {
  const auto user = [&](size_t i) { return address(shared ? half(i, count) : i); };
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) queues.post(i, {nullptr, i % 100, 0, user(i)});
  for (size_t i = 0; i < count; ++i) found += queues.cancel(user(i * stride % count));
  return found;
}

template <class Workload>
uint64_t steps_of(Queues& queues, size_t count, Workload workload) {
  const uint64_t before = steps();
  const size_t found = workload(queues, count);
  const uint64_t after = steps();
  REQUIRE(found == count);
  return after - before;
}

template <class Workload>
void check_linear(const std::string& name, Workload workload) {
  const auto cost = [&](size_t count) {
    Queues queues(count);
    return static_cast<double>(steps_of(queues, count, workload));
  };
  const double few = cost(kFew);
  const double many = cost(kMany);
  std::printf("%-72s %6.0f steps each, ratio %5.1f\n", name.c_str(), many / kMany, many / few);
  INFO(name);
  CHECK(few > kFew);
  CHECK(many / few <= 15);
}

// In the life of one of these, some allocations fail.
template <uint64_t Period>
struct ScarceMemory {
  static constexpr bool kFails = true;
  ScarceMemory() noexcept { fail_allocations(Period); }
  ~ScarceMemory() { fail_allocations(0); }
};

}  // namespace

TEST_CASE("ten times the messages cost at most 15 times as much to match") {
  for (const Pairs& pairs : kPairs) {
    for (const bool reversed : {false, true}) {
      const std::string name = pairs.name + std::string(reversed ? ", reversed" : "");
      check_linear("posted: " + name, [&](Queues& queues, size_t count) {
        return post_first(queues, count, pairs, reversed);
      });
      check_linear("unexpected: " + name, [&](Queues& queues, size_t count) {
        return arrive_first(queues, count, pairs, reversed);
      });
    }
  }
}

TEST_CASE("receives for any tag do not wait behind those for tag 0") {
  check_linear("posted: any tag behind tag 0", [](Queues& queues, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; ++i) queues.post(i, {nullptr, 0, half(i, count) * kAnyTag});
    for (size_t i = 0; i < count; ++i) found += queues.match({address(0), 1 - half(i, count)});
    return found;
  });
}

TEST_CASE("probes that find nothing do not search the unexpected messages each time") {
  check_linear("unexpected: probes in vain", [](Queues& queues, size_t count) {
    size_t missed = 0;
    for (size_t i = 0; i < count; ++i) {
      queues.keep(i, {address(0), 7});
      missed += !queues.take({address(1), 7}) && !queues.take({nullptr, 0x100, 0xFF});
    }
    return missed;
  });
}

TEST_CASE("patterns that are no longer used make room for new ones") {
  check_linear("unexpected: 100 masks, one after another", [](Queues& queues, size_t count) {
    const size_t depth = count / 20;
    size_t found = 0;
    for (size_t i = 0; i < depth; ++i) queues.keep(count - 1 - i, {address(0), kAnyTag});
    for (size_t i = 0; i < count; ++i) {
      queues.keep(0, {address(0), i << 16});
      found += queues.take({nullptr, i << 16, 1 + i * 100 / count});
      queues.take({nullptr, 1, 0x8000});  // This pattern keeps the primary table in use.
    }
    return found;
  });
}

TEST_CASE("ten times the receives cost at most 15 times as much to cancel") {
  // The strides have no factor in common with the counts.
  const std::array<std::pair<std::string, size_t>, 3> orders{
      {{"in order", 1}, {"reversed", kMany - 1}, {"scattered", 7919}}};
  for (const auto& order : orders) {
    for (const bool shared : {false, true}) {
      check_linear("cancelled: " + order.first + (shared ? ", two contexts" : ""),
                   [&](Queues& queues, size_t count) {
                     return post_and_cancel(queues, count, order.second, shared);
                   });
    }
  }
  check_linear("cancelled: each as soon as it is posted", [](Queues& queues, size_t count) {
    size_t found = 0;
    for (size_t i = 1; i < count; ++i) queues.post(i, {nullptr, i});
    for (size_t i = 0; i < count; ++i) {
      found += queues.post(0, {nullptr, 0, 0, address(i)}) && queues.cancel(address(i));
    }
    return found;
  });
}

TEST_CASE("an application that has stopped cancelling pays nothing for it") {
  const auto stream = [](Queues& queues, size_t count) {
    return post_first(queues, count, kPairs[0], false);
  };
  Queues queues(kFew);
  steps_of(queues, kFew, stream);
  const uint64_t before = steps_of(queues, kFew, stream);
  REQUIRE(post_and_cancel(queues, kFew, 1, false) == kFew);
  for (int round = 0; round < 2; ++round) steps_of(queues, kFew, stream);
  CHECK(steps_of(queues, kFew, stream) == before);
}

TEST_CASE("matching allocates nothing in a steady state") {
  const size_t count = GENERATE(20, 500);
  for (const Pairs& pairs : kPairs) {
    Queues queues(count);
    const auto allocations_of = [&](int rounds) {
      const uint64_t before = allocations();
      for (int round = 0; round < rounds; ++round) {
        post_first(queues, count, pairs, true);
        arrive_first(queues, count, pairs, true);
        post_and_cancel(queues, count, 1, false);
      }
      return allocations() - before;
    };
    allocations_of(10);
    const uint64_t made = allocations_of(10);
    INFO(pairs.name << ", " << count << " at a time");
    CHECK(made == 0);
  }
}

TEST_CASE("unexpected messages need no index while their receives have one pattern") {
  for (const Pairs& pairs : std::span(kPairs).first(6)) {
    Queues queues(kFew);
    for (size_t i = 0; i < kFew; ++i) queues.keep(i, pairs.message(i, kFew));
    const uint64_t before = allocations();
    for (size_t i = kFew; i-- > 0;) queues.take(pairs.receive(i, kFew));
    const uint64_t made = allocations() - before;
    INFO(pairs.name);
    CHECK(made == 0);
  }
}

TEST_CASE("matching gives the same results when memory runs out") {
  const size_t masks = GENERATE(2, 7, 40);
  test::check_posted_receives<ScarceMemory<2>>(masks);
  test::check_posted_receives<ScarceMemory<7>>(masks);
  test::check_posted_receives<ScarceMemory<13>>(masks);
  test::check_unexpected_messages<ScarceMemory<2>>(masks);
  test::check_unexpected_messages<ScarceMemory<7>>(masks);
  test::check_unexpected_messages<ScarceMemory<13>>(masks);
}

}  // namespace weft::growth
