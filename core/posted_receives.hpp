#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/buckets.hpp"
#include "core/hash_index.hpp"
#include "core/receive_pattern.hpp"

namespace weft {

// Receives that wait for a message. A message goes to the earliest one that accepts it.
//
// Receives of one pattern form a group, and are hashed by what that pattern compares. A message
// costs one lookup for each group in use. While an application cancels receives, they are also
// indexed by its contexts.
class PostedReceives {
 public:
  // Changes nothing if it fails. The receive's tag, mask, source and user context must stay as they
  // are until it is removed.
  [[gnu::always_inline]] Status add(Context& receive) noexcept {
    if (!can_add_at_once(receive.source, receive.ignore)) return add_in_full(receive);
    add_at_once(receive, receive.source, receive.tag);
    return Status::kOk;
  }
  // The same in two steps, for a receive of the commonest pattern.
  [[gnu::always_inline]] bool can_add_at_once(const void* source, uint64_t ignore) const noexcept {
    return size_ < fast_add_limit_ && groups_[0].pattern == ReceivePattern::of(source, ignore);
  }
  [[gnu::always_inline]] void add_at_once(Context& receive, const void* source,
                                          uint64_t tag) noexcept {
    link(receive, 0, buckets_[key(0, source, tag)]);
  }

  [[gnu::always_inline]] Context* find_match(const void* source, uint64_t tag) noexcept {
    return groups_in_use_ == 1 ? find_by(0, source, tag) : find_by_each(source, tag);
  }

  [[gnu::always_inline]] void remove(Context& receive) noexcept {
    List<Context>::remove(receive);
    --groups_[receive.pattern].receives;
    --size_;
    if (receive.indexed) [[unlikely]] {
      remove_from_index(receive);
    }
  }

  // The earliest receive that the application posted with this context.
  Context* take_by_user(const void* user) noexcept;

  const size_t& size() const noexcept { return size_; }
  // `visit` may remove the receive that it is given.
  template <class Fn>
  void for_each(Fn visit) {
    for (Context& receive : others_) visit(receive);
    for (List<Context>& list : buckets_.all()) {
      for (Context& receive : list) visit(receive);
    }
  }

  // Empties it.
  template <class Fn>
  void take_all(Fn taken) {
    for_each([&](Context& receive) {
      remove(receive);
      taken(receive);
    });
  }

 private:
  // To cancel a receive in a table of this many buckets, a search is cheap enough.
  static constexpr size_t kMostSearchedBuckets = 64;

  struct Group {
    ReceivePattern pattern;
    size_t receives;
  };

  bool fits(size_t group, const Context& receive) const noexcept {
    return groups_[group].pattern == ReceivePattern::of(receive);
  }
  // Each group has keys of its own, or receives for any tag would wait behind those for tag 0.
  uint64_t key(size_t group, const void* source, uint64_t tag) const noexcept {
    return groups_[group].pattern.key(source, tag) + group * 0xD6E8FEB86659FD93ULL;
  }

  // A list is in posting order, so finding a receive of another group does no harm.
  [[gnu::always_inline]] Context* find_by(size_t group, const void* source, uint64_t tag) noexcept {
    return buckets_[key(group, source, tag)].find(
        [=](const Context& receive) { return accepts(receive, source, tag); });
  }
  Context* find_by_each(const void* source, uint64_t tag) noexcept;

  [[gnu::always_inline]] void link(Context& receive, uint8_t group, List<Context>& list) noexcept {
    receive.order = posted_++;
    ++groups_[group].receives;
    ++size_;
    list.push_back(receive);
    receive.pattern = group;
  }
  Status add_in_full(Context& receive) noexcept;
  uint8_t group_for(const Context& receive) noexcept;

  Context* search_by_user(const void* user) noexcept;
  void build_index() noexcept;
  void index(Context& receive);
  void clear_index() noexcept;
  void add_to_index(Context& receive) noexcept;
  [[gnu::cold]] void remove_from_index(Context& receive) noexcept;

  size_t size_ = 0;
  size_t fast_add_limit_ = 0;  // the number of buckets, or zero while `indexed_`
  uint64_t posted_ = 0;
  size_t groups_in_use_ = 1;
  bool indexed_ = false;  // whether `by_user_` has every receive; if not, it has none
  Buckets<Context> buckets_;
  std::array<Group, kMostPatterns + 1> groups_{};  // the last only counts `others_`
  List<Context> others_;                           // receives for which no group was free
  uint64_t posted_at_last_cancel_ = 0;
  std::unique_ptr<HashIndex<Context>> by_user_;  // null until it is first needed
  std::vector<Context*> sorted_;  // build_index() keeps this, so that it need not allocate again
};

}  // namespace weft
