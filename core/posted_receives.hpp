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
  // Changes nothing if it throws.
  void add(Context& receive) {
    if (size_ >= buckets_.count()) [[unlikely]] {
      buckets_.grow([this](const Context& posted) { return key_of(posted); });
    }
    receive.order = posted_++;
    receive.pattern = join_pattern(receive);
    ++size_;
    (receive.pattern == kPatterns ? others_ : buckets_[key_of(receive)]).push_back(receive);
  }

  Context* find_match(const void* source, uint64_t tag) noexcept {
    const auto matches = [=](const Context& receive) { return accepts(receive, source, tag); };
    Context* earliest = others_.find(matches);
    for (size_t i = 0; i < patterns_in_use_; ++i) {
      if (patterns_[i].receives == 0) continue;
      // A list is in posting order, so finding a receive of another pattern does no harm.
      Context* found = buckets_[patterns_[i].key(source, tag)].find(matches);
      if (found != nullptr && (earliest == nullptr || found->order < earliest->order)) {
        earliest = found;
      }
    }
    return earliest;
  }

  void remove(Context& receive) noexcept {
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
      return (tag & tag_bits) + (reinterpret_cast<uintptr_t>(source) & source_bits) * 0x10001;
    }

    uint64_t tag_bits;
    uint64_t source_bits;
    size_t receives;
  };

  uint64_t key_of(const Context& receive) const noexcept {
    return patterns_[receive.pattern].key(receive.source, receive.tag);
  }

  uint8_t join_pattern(const Context& receive) noexcept {
    const Pattern wanted{~receive.ignore, receive.source != nullptr ? ~uint64_t{0} : 0, 1};
    for (uint8_t i = 0; i < patterns_in_use_; ++i) {
      Pattern& pattern = patterns_[i];
      if (pattern.tag_bits == wanted.tag_bits && pattern.source_bits == wanted.source_bits) {
        ++pattern.receives;
        return i;
      }
    }
    return start_pattern(wanted);
  }

  uint8_t start_pattern(const Pattern& wanted) noexcept;

  size_t size_ = 0;
  uint64_t posted_ = 0;
  uint8_t patterns_in_use_ = 0;
  Buckets<Context> buckets_;
  List<Context> others_;
  std::array<Pattern, kPatterns + 1> patterns_{};  // the last only counts `others_`
};

}  // namespace weft
