#pragma once

// The hashed queues against the plain lists that define what matching means.

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

#include "core/posted_receives.hpp"
#include "core/unexpected_messages.hpp"
#include "tests/support/catch.hpp"

namespace weft::test {

// Random receives and messages. Each mask makes two patterns, with a source and without.
class Traffic {
 public:
  explicit Traffic(size_t masks) : masks_(masks), masks_in_use_(masks), random_(masks) {}

  size_t below(size_t bound) { return random_() % bound; }
  uint64_t tag() { return below(200) | below(2) << 62; }
  const void* source() { return &sources_[below(sources_.size())]; }
  void* user() { return reinterpret_cast<void*>(below(500)); }

  // From now on, receives have only a few of the masks, or all of them again.
  void change_masks(bool all) {
    first_mask_ = below(masks_);
    masks_in_use_ = all ? masks_ : 1 + below(2);
  }

  void describe(Context& receive) {
    constexpr std::array<uint64_t, 7> kMasks{0, 1ULL << 62, 1, 6, 0xF0, 0xFF, ~0ULL};
    const size_t mask = (first_mask_ + below(masks_in_use_)) % masks_;
    receive.tag = tag();
    receive.ignore = mask < kMasks.size() ? kMasks[mask] : mask;
    receive.source = below(2) == 0 ? source() : nullptr;
    receive.user = user();
  }

 private:
  size_t masks_;
  size_t masks_in_use_;
  size_t first_mask_ = 0;
  std::mt19937_64 random_;
  std::array<char, 3> sources_{};
};

inline bool suits(const Context& receive, const void* source, uint64_t tag) {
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

// In both checks, each call of the queue is made inside a Scope. Scope::kFails says whether memory
// may run out there.
template <class Scope>
void check_posted_receives(size_t masks) {
  Traffic traffic(masks);
  std::deque<Context> storage;
  std::vector<Context*> model;
  PostedReceives posted;
  size_t matched = 0;
  size_t cancelled = 0;
  for (size_t step = 0; step < 12000; ++step) {
    // The queue fills and empties in turn, so it grows, and its patterns come and go. Cancelling
    // pauses for long enough that its index is cleared.
    const bool cancels = step < 1500 || step > 8500;
    if (step % 1000 == 0) traffic.change_masks(step % 3000 == 0);
    if (traffic.below(10) < (step / 1000 % 2 == 0 ? 8U : 1U)) {
      Context& receive = storage.emplace_back();
      traffic.describe(receive);
      const Status status = (Scope(), posted.add(receive));
      REQUIRE((status == Status::kOk || (Scope::kFails && status == Status::kNoMemory)));
      if (status == Status::kOk) model.push_back(&receive);
    } else if (cancels && traffic.below(3) == 0) {
      const void* user = traffic.user();
      Context* taken = (Scope(), posted.take_by_user(user));
      REQUIRE(taken == take_first(model, [&](Context* other) { return other->user == user; }));
      cancelled += taken != nullptr ? 1 : 0;
    } else {
      const void* source = traffic.source();
      const uint64_t tag = traffic.tag();
      Context* due = take_first(model, [&](Context* other) { return suits(*other, source, tag); });
      REQUIRE(posted.find_match(source, tag) == due);
      if (due != nullptr) posted.remove(*due);
      matched += due != nullptr ? 1 : 0;
    }
  }
  CHECK(std::min(matched / 10, cancelled) > (Scope::kFails ? 20 : 100));
  size_t left = 0;
  posted.take_all([&](Context& /*receive*/) { ++left; });
  CHECK(left == model.size());
  CHECK(posted.size() == 0);
}

template <class Scope>
void check_unexpected_messages(size_t masks) {
  Traffic traffic(masks);
  std::deque<Sender> senders;
  std::deque<Unexpected> storage;
  std::vector<Unexpected*> model;
  UnexpectedMessages waiting;
  size_t matched = 0;
  for (size_t step = 0; step < 20000; ++step) {
    // Patterns come and go, and so do their indexes. The queue is long and short in turn.
    if (step % 2500 == 0) traffic.change_masks(step % 7500 == 0);
    if (traffic.below(step / 4000 % 2 == 0 ? 800 : 100) >= model.size()) {
      Unexpected& message = storage.emplace_back();
      message.sender = &senders.emplace_back(Sender{traffic.source()});
      message.tag = traffic.tag();
      try {
        (Scope(), waiting.add(message));
        model.push_back(&message);
      } catch (const std::bad_alloc&) {
        REQUIRE(Scope::kFails);
      }
      continue;
    }
    Context receive{};
    traffic.describe(receive);
    Unexpected* due = take_first(model, [&](Unexpected* message) {
      return suits(receive, message->sender->source, message->tag);
    });
    Unexpected* found = (Scope(), waiting.find(receive));
    REQUIRE(found == due);
    matched += due != nullptr ? 1 : 0;
    // A sender may withdraw any of its messages.
    if (due == nullptr && traffic.below(2) == 0) {
      const Unexpected* withdrawn = model[traffic.below(model.size())];
      due = take_first(model, [&](Unexpected* message) { return message == withdrawn; });
    }
    if (due != nullptr) (Scope(), waiting.remove(*due));
  }
  CHECK(matched > 1000);
  CHECK(waiting.size() == model.size());
  for (Unexpected& message : waiting.all()) {
    REQUIRE(&message == take_first(model, [](Unexpected*) { return true; }));
  }
}

}  // namespace weft::test
