#include "core/unexpected_messages.hpp"

#include <bit>

#include "core/posted_receives.hpp"

namespace weft {

void UnexpectedMessages::add(Unexpected& message) {
  if (size_ >= buckets_.count() * (buckets_.count() < kSparseBuckets ? 1 : 4)) {
    buckets_.grow([this](const Unexpected& waiting) { return waiting.tag & ~unhashed_; });
  }
  buckets_[message.tag & ~unhashed_].push_back(message);
  arrivals_.push_back(message);
  ++size_;
}

Unexpected* UnexpectedMessages::find(const Context& receive) noexcept {
  const auto matches = [&](const Unexpected& message) {
    return accepts(receive, message.sender->source, message.tag);
  };
  if ((receive.ignore & ~unhashed_) != 0) {
    if (std::popcount(receive.ignore | unhashed_) > kMostUnhashedBits) {
      return arrivals_.find(matches);
    }
    leave_unhashed(receive.ignore);
  }
  return buckets_[receive.tag & ~unhashed_].find(matches);
}

void UnexpectedMessages::remove(Unexpected& message) noexcept {
  List<Unexpected, ByArrival>::remove(message);
  List<Unexpected, ByTag>::remove(message);
  --size_;
}

// Once every message has been moved to the back of its list, each list is in order of arrival.
void UnexpectedMessages::leave_unhashed(uint64_t bits) noexcept {
  unhashed_ |= bits;
  for (Unexpected& message : arrivals_) {
    List<Unexpected, ByTag>::remove(message);
    buckets_[message.tag & ~unhashed_].push_back(message);
  }
}

}  // namespace weft
