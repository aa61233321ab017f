#include "core/posted_receives.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace weft {
namespace {

uint64_t key_of_user(const void* user) noexcept { return reinterpret_cast<uintptr_t>(user); }

}  // namespace

Status PostedReceives::add_in_full(Context& receive) noexcept {
  const auto key_of = [this](const Context& posted) {
    return key(posted.pattern, posted.source, posted.tag);
  };
  if (size_ >= buckets_.count()) {
    const Status status = attempt([&] { buckets_.grow(key_of); });
    if (status != Status::kOk) return status;
  }
  receive.pattern = group_for(receive);
  link(receive, receive.pattern,
       receive.pattern == kMostPatterns ? others_ : buckets_[key_of(receive)]);
  if (indexed_) add_to_index(receive);
  fast_add_limit_ = indexed_ ? 0 : buckets_.count();
  return Status::kOk;
}

// Returns a group that has receives like this one, or else the first that is free, or else
// kMostPatterns.
uint8_t PostedReceives::group_for(const Context& receive) noexcept {
  uint8_t free = kMostPatterns;
  for (uint8_t i = 0; i < kMostPatterns && i <= groups_in_use_; ++i) {
    if (groups_[i].receives == 0) {
      free = std::min(free, i);
    } else if (fits(i, receive)) {
      return i;
    }
  }
  if (free == kMostPatterns) return kMostPatterns;
  groups_[free].pattern = ReceivePattern::of(receive);
  groups_in_use_ = std::max<size_t>(groups_in_use_, free + 1);
  return free;
}

Context* PostedReceives::find_by_each(const void* source, uint64_t tag) noexcept {
  while (groups_in_use_ > 1 && groups_[groups_in_use_ - 1].receives == 0 && others_.empty()) {
    --groups_in_use_;
  }
  Context* earliest =
      others_.find([=](const Context& receive) { return accepts(receive, source, tag); });
  for (size_t group = 0; group < groups_in_use_; ++group) {
    Context* found = groups_[group].receives != 0 ? find_by(group, source, tag) : nullptr;
    if (found != nullptr && (earliest == nullptr || found->order < earliest->order)) {
      earliest = found;
    }
  }
  return earliest;
}

Context* PostedReceives::take_by_user(const void* user) noexcept {
  if (size_ == 0) return nullptr;
  posted_at_last_cancel_ = posted_;
  if (!indexed_ && buckets_.count() > kMostSearchedBuckets) build_index();
  Context* earliest = indexed_
                          ? by_user_->find(key_of_user(user), [](const Context&) { return true; })
                          : search_by_user(user);
  if (earliest != nullptr) remove(*earliest);
  return earliest;
}

Context* PostedReceives::search_by_user(const void* user) noexcept {
  Context* earliest = nullptr;
  for_each([&](Context& receive) {
    if (receive.user != user) return;
    if (earliest == nullptr || receive.order < earliest->order) earliest = &receive;
  });
  return earliest;
}

// Several receives may have the same context, so they enter the index in posting order.
void PostedReceives::build_index() noexcept {
  try {
    sorted_.clear();
    for_each([&](Context& receive) { sorted_.push_back(&receive); });
    std::sort(sorted_.begin(), sorted_.end(),
              [](const Context* one, const Context* other) { return one->order < other->order; });
    if (!by_user_) by_user_ = std::make_unique<HashIndex<Context>>();
    for (Context* receive : sorted_) index(*receive);
    indexed_ = true;
    fast_add_limit_ = 0;
  } catch (const std::bad_alloc&) {
    clear_index();  // A search gives the same result.
  }
}

// Changes nothing if it throws.
void PostedReceives::index(Context& receive) {
  by_user_->add(key_of_user(receive.user), receive);
  receive.indexed = true;
}

// The index keeps its memory.
void PostedReceives::clear_index() noexcept {
  for_each([this](Context& receive) {
    if (receive.indexed) remove_from_index(receive);
  });
  indexed_ = false;
}

// An application that has stopped cancelling gets its fast path back. Building the index again
// visits every bucket, so it is cleared only after that many receives have been posted.
void PostedReceives::add_to_index(Context& receive) noexcept {
  if (posted_ - posted_at_last_cancel_ > buckets_.count()) return clear_index();
  try {
    index(receive);
  } catch (const std::bad_alloc&) {
    clear_index();
  }
}

void PostedReceives::remove_from_index(Context& receive) noexcept {
  by_user_->remove(receive);
  receive.indexed = false;
}

}  // namespace weft
