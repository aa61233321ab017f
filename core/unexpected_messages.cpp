#include "core/unexpected_messages.hpp"

namespace weft {

void UnexpectedMessages::add(Unexpected& message) {
  if (size_ >= buckets_.count() * (buckets_.count() < kSparseBuckets ? 1 : 4)) {
    buckets_.grow([this](const Unexpected& waiting) { return primary_.key(waiting); });
  }
  buckets_[primary_.key(message)].push_back(message);
  arrivals_.push_back(message);
  ++size_;
  ++changes_;
  if (!indexes_.empty()) add_to_indexes(message);
}

Unexpected* UnexpectedMessages::find(const Context& receive) noexcept {
  const ReceivePattern pattern = ReceivePattern::of(receive);
  const auto matches = [&](const Unexpected& message) {
    return accepts(receive, message.sender->source, message.tag);
  };
  if (pattern == primary_.pattern) {
    primary_.last_used = changes_;
    return buckets_[pattern.key(receive.source, receive.tag)].find(matches);
  }
  for (const std::unique_ptr<Index>& index : indexes_) {
    if (pattern != index->pattern) continue;
    index->last_used = changes_;
    return index->messages.find(pattern.key(receive.source, receive.tag), matches);
  }
  return search(receive);
}

void UnexpectedMessages::remove(Unexpected& message) noexcept {
  List<Unexpected, ByArrival>::remove(message);
  List<Unexpected, ByTag>::remove(message);
  --size_;
  ++changes_;
  if (!indexes_.empty()) remove_from_indexes(message);
}

// Finds the message for a receive whose pattern is not hashed.
Unexpected* UnexpectedMessages::search(const Context& receive) noexcept {
  const ReceivePattern pattern = ReceivePattern::of(receive);
  size_t steps = 0;
  const auto matches = [&](const Unexpected& message) {
    ++steps;
    return accepts(receive, message.sender->source, message.tag);
  };
  Unexpected* found =
      primary_.pattern.is_part_of(pattern)
          ? buckets_[primary_.pattern.key(receive.source, receive.tag)].find(matches)
          : arrivals_.find(matches);
  if (steps <= kShortSearch) return found;
  search_steps_ += steps;
  if (search_steps_ > kStepsToHash * size_) {
    search_steps_ = 0;
    hash_by(pattern);
  }
  return found;
}

// The primary table is taken from its pattern only if that has been idle for long enough to pay for
// moving the messages. Patterns that take turns therefore cannot keep rebuilding it.
void UnexpectedMessages::hash_by(const ReceivePattern& pattern) noexcept {
  if (changes_ - primary_.last_used >= size_ / 2) {
    primary_ = {pattern, changes_};
    // Once every message has been moved to the back of its list, each list is in order of arrival.
    for (Unexpected& message : arrivals_) {
      List<Unexpected, ByTag>::remove(message);
      buckets_[primary_.key(message)].push_back(message);
    }
    return;
  }
  if (size_ <= kShortQueue || 1 + indexes_.size() == kMostPatterns) return;
  try {
    auto index = std::make_unique<Index>();
    index->pattern = pattern;
    index->last_used = changes_;
    for (Unexpected& message : arrivals_) index->messages.add(index->key(message), message);
    indexes_.push_back(std::move(index));
  } catch (const std::bad_alloc&) {
    // Without the index, a search gives the same result.
  }
}

// An index that has no memory for the message is dropped, as an idle one is.
void UnexpectedMessages::add_to_indexes(Unexpected& message) noexcept {
  for (std::unique_ptr<Index>& index : indexes_) {
    try {
      is_idle(*index) ? index.reset() : index->messages.add(index->key(message), message);
    } catch (const std::bad_alloc&) {
      index.reset();
    }
  }
  std::erase(indexes_, nullptr);
}

void UnexpectedMessages::remove_from_indexes(const Unexpected& message) noexcept {
  for (std::unique_ptr<Index>& index : indexes_) {
    is_idle(*index) ? index.reset() : index->messages.remove(message);
  }
  std::erase(indexes_, nullptr);
}

}  // namespace weft
