#pragma once

#include "core/buckets.hpp"
#include "core/context.hpp"

namespace weft {

struct ByArrival;
struct ByTag;

// Many messages share one, which keeps each of them small.
struct Sender {
  const void* source;
};

// What matching needs of a message that arrived before its receive.
struct Unexpected : ListHook<ByArrival>, ListHook<ByTag> {
  Sender* sender;
  uint64_t tag;
};

// Messages that wait for a receive. A receive takes the earliest one that it accepts.
//
// They are hashed by tag, less the few bits that receives have been seen to ignore. A receive that
// ignores more searches them in order of arrival.
class UnexpectedMessages {
 public:
  bool empty() const noexcept { return size_ == 0; }
  const size_t& size() const noexcept { return size_; }
  List<Unexpected, ByArrival>& all() noexcept { return arrivals_; }

  // Changes nothing if it throws.
  void add(Unexpected& message);
  Unexpected* find(const Context& receive) noexcept;
  void remove(Unexpected& message) noexcept;

 private:
  static constexpr int kMostUnhashedBits = 4;
  // A larger table has two to four messages in a bucket, and so costs each 8 bytes at most.
  static constexpr size_t kSparseBuckets = 1024;

  void leave_unhashed(uint64_t bits) noexcept;

  size_t size_ = 0;
  uint64_t unhashed_ = 0;
  List<Unexpected, ByArrival> arrivals_;
  Buckets<Unexpected, ByTag> buckets_;
};

}  // namespace weft
