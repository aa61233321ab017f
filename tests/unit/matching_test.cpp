// The hashed queues against the plain lists that define what matching means.

#include <deque>
#include <random>
#include <vector>

#include "core/posted_receives.hpp"
#include "core/unexpected_messages.hpp"
#include "tests/support/catch.hpp"

namespace weft::test {
namespace {

class Traffic {
 public:
  // With more than a few masks, the posted queue runs out of patterns.
  explicit Traffic(size_t masks) : masks_(masks), random_(masks) {}

  size_t below(size_t bound) { return random_() % bound; }
  uint64_t tag() { return below(200) | below(2) << 62; }
  const void* source() { return &sources_[below(sources_.size())]; }

  void describe(Context& receive) {
    constexpr std::array<uint64_t, 7> kMasks{0, 1ULL << 62, 1, 6, 0xF0, 0xFF, ~0ULL};
    receive.tag = tag();
    receive.ignore = kMasks[below(masks_)];
    receive.source = below(2) == 0 ? source() : nullptr;
  }

 private:
  size_t masks_;
  std::mt19937_64 random_;
  std::array<char, 3> sources_{};
};

bool suits(const Context& receive, const void* source, uint64_t tag) {
  return (receive.tag | receive.ignore) == (tag | receive.ignore) &&
         (receive.source == source || receive.source == nullptr);
}

template <class T, class Predicate>
T* take_first(std::vector<T*>& model, Predicate matches) {
  const auto found = std::find_if(model.begin(), model.end(), matches);
  if (found == model.end()) return nullptr;
  T* item = *found;
  model.erase(found);
  return item;
}

}  // namespace

TEST_CASE("a message goes to the earliest posted receive that accepts it") {
  Traffic traffic(GENERATE(1, 2, 3, 7));
  std::deque<Context> storage;
  std::vector<Context*> model;
  PostedReceives posted;
  size_t matched = 0;
  for (size_t step = 0; step < 8000; ++step) {
    // The queue fills and empties in turn, so it grows, and its patterns come and go.
    if (traffic.below(10) < (step / 1000 % 2 == 0 ? 8U : 1U)) {
      Context& receive = storage.emplace_back();
      traffic.describe(receive);
      receive.user = reinterpret_cast<void*>(traffic.below(500));
      REQUIRE(posted.add(receive) == Status::kOk);
      model.push_back(&receive);
    } else if (traffic.below(10) == 0) {
      const void* user = reinterpret_cast<void*>(traffic.below(500));
      REQUIRE(posted.take_by_user(user) ==
              take_first(model, [&](Context* receive) { return receive->user == user; }));
    } else {
      const void* source = traffic.source();
      const uint64_t tag = traffic.tag();
      Context* due = take_first(model, [&](Context* other) { return suits(*other, source, tag); });
      REQUIRE(posted.find_match(source, tag) == due);
      if (due != nullptr) posted.remove(*due);
      matched += due != nullptr ? 1 : 0;
    }
  }
  CHECK(matched > 1000);
}

TEST_CASE("a receive takes the earliest unexpected message that it accepts") {
  Traffic traffic(GENERATE(1, 2, 4, 7));
  std::deque<Sender> senders;
  std::deque<Unexpected> storage;
  std::vector<Unexpected*> model;
  UnexpectedMessages waiting;
  size_t matched = 0;
  for (size_t step = 0; step < 8000; ++step) {
    if (step < 500 || traffic.below(2) == 0) {
      Unexpected& message = storage.emplace_back();
      message.sender = &senders.emplace_back(Sender{traffic.source()});
      message.tag = traffic.tag();
      waiting.add(message);
      model.push_back(&message);
      continue;
    }
    Context receive{};
    traffic.describe(receive);
    Unexpected* due = take_first(model, [&](Unexpected* message) {
      return suits(receive, message->sender->source, message->tag);
    });
    REQUIRE(waiting.find(receive) == due);
    if (due == nullptr) continue;
    waiting.remove(*due);
    ++matched;
  }
  CHECK(matched > 1000);
}

}  // namespace weft::test
