#pragma once

#include <memory>
#include <vector>

#include "core/buckets.hpp"
#include "core/hash_index.hpp"
#include "core/receive_pattern.hpp"

namespace weft {

struct ByArrival;
struct ByTag;

// A sender's messages share one of these, which keeps each message small.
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
// A message arrives before the pattern of its receive is known, so the queue adapts. A receive
// whose pattern is not hashed searches a list. Once such searches have cost about as much as
// hashing every message would, the messages are hashed by that pattern. The first pattern uses the
// hook in each message, and so needs no more memory. Each further one gets an index, which is
// dropped when it has been idle for long enough to pay for building it again.
class UnexpectedMessages {
 public:
  bool empty() const noexcept { return size_ == 0; }
  const size_t& size() const noexcept { return size_; }
  List<Unexpected, ByArrival>& all() noexcept { return arrivals_; }

  // Changes nothing if it throws. The message's tag and source must stay as they are until it is
  // removed.
  void add(Unexpected& message);
  Unexpected* find(const Context& receive) noexcept;
  void remove(Unexpected& message) noexcept;

 private:
  // A larger table has two to four messages in a bucket, and so costs each 8 bytes at most.
  static constexpr size_t kSparseBuckets = 1024;
  // A search of this many steps costs no more than a lookup.
  static constexpr size_t kShortSearch = 4;
  // Hashing a message costs about as much as this many steps of a search.
  static constexpr size_t kStepsToHash = 4;
  // These two keep a steady stream from allocating. A queue that is no longer than the first gets
  // no index, and an index outlasts as many idle changes as the second, however short the queue is.
  static constexpr size_t kShortQueue = 32;
  static constexpr uint64_t kLeastIdleChanges = 1024;

  struct Hashing {
    uint64_t key(const Unexpected& message) const noexcept {
      return pattern.key(message.sender->source, message.tag);
    }

    ReceivePattern pattern;
    uint64_t last_used;  // the value of `changes_` when a receive last had this pattern
  };
  struct Index : Hashing {
    HashIndex<Unexpected> messages;
  };

  Unexpected* search(const Context& receive) noexcept;
  void hash_by(const ReceivePattern& pattern) noexcept;
  void add_to_indexes(Unexpected& message) noexcept;
  void remove_from_indexes(const Unexpected& message) noexcept;
  bool is_idle(const Index& index) const noexcept {
    return changes_ - index.last_used > size_ + kLeastIdleChanges;
  }

  size_t size_ = 0;
  uint64_t changes_ = 0;     // counts the messages added and removed
  size_t search_steps_ = 0;  // of long searches, since a pattern was last hashed
  List<Unexpected, ByArrival> arrivals_;
  Hashing primary_{{.tag_bits = ~uint64_t{0}}};  // of `buckets_`
  Buckets<Unexpected, ByTag> buckets_;
  std::vector<std::unique_ptr<Index>> indexes_;
};

}  // namespace weft
