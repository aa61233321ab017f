#pragma once

#include <array>

#include "core/buckets.hpp"
#include "core/context.hpp"

namespace weft {

// Whether a receive for `tag`, `ignore` and `source` (null for any) takes a message.
inline bool accepts(const Context& receive, const void* source, uint64_t tag) noexcept {
  return ((receive.tag ^ tag) & ~receive.ignore) == 0 &&
         (receive.source == nullptr || receive.source == source);
}

// Receives that wait for a message. A message goes to the earliest one that accepts it.
//
// MPI libraries ignore a few protocol bits in every receive, so "exact" cannot mean an empty mask.
// Instead, receives with the same mask and the same use of the source form a pattern, and are
// hashed by what their pattern compares. A message costs one lookup for each pattern in use.
// Receives beyond kPatterns patterns are searched one by one.
class PostedReceives {
 public:
  // Changes nothing if it fails.
  [[gnu::always_inline]] Status add(Context& receive) noexcept {
    if (size_ >= buckets_.count() || !patterns_[0].fits(receive)) return add_in_full(receive);
    link(receive, 0, buckets_[patterns_[0].key(receive.source, receive.tag)]);
    return Status::kOk;
  }

  [[gnu::always_inline]] Context* find_match(const void* source, uint64_t tag) noexcept {
    return patterns_in_use_ == 1 ? find_by(patterns_[0], source, tag) : find_by_each(source, tag);
  }

  [[gnu::always_inline]] void remove(Context& receive) noexcept {
    List<Context>::remove(receive);
    --patterns_[receive.pattern].receives;
    --size_;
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
  static constexpr uint8_t kPatterns = 6;

  struct Pattern {
    uint64_t key(const void* source, uint64_t tag) const noexcept {
      return (tag & tag_bits) + reinterpret_cast<uintptr_t>(source) * source_weight;
    }

    static Pattern of(const Context& receive) noexcept {
      return {~receive.ignore, receive.source != nullptr ? uint64_t{0x10001} : 0};
    }
    bool fits(const Context& receive) const noexcept {
      return tag_bits == of(receive).tag_bits && source_weight == of(receive).source_weight;
    }

    uint64_t tag_bits;
    uint64_t source_weight;  // zero if any source will do
    size_t receives;
  };

  // A list is in posting order, so finding a receive of another pattern does no harm.
  [[gnu::always_inline]] Context* find_by(const Pattern& pattern, const void* source,
                                          uint64_t tag) noexcept {
    return buckets_[pattern.key(source, tag)].find(
        [=](const Context& receive) { return accepts(receive, source, tag); });
  }
  Context* find_by_each(const void* source, uint64_t tag) noexcept;

  [[gnu::always_inline]] void link(Context& receive, uint8_t pattern,
                                   List<Context>& list) noexcept {
    receive.order = posted_++;
    ++patterns_[pattern].receives;
    ++size_;
    list.push_back(receive);
    receive.pattern = pattern;
  }
  Status add_in_full(Context& receive) noexcept;
  uint8_t pattern_for(const Context& receive) noexcept;

  size_t size_ = 0;
  uint64_t posted_ = 0;
  size_t patterns_in_use_ = 1;
  Buckets<Context> buckets_;
  List<Context> others_;
  std::array<Pattern, kPatterns + 1> patterns_{};  // the last only counts `others_`
};

}  // namespace weft
