#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "util/cache_line.hpp"
#include "util/list.hpp"

namespace weft {

// The lists of a hash table. Growing only splits them, so each stays in order of insertion.
template <class T, class Tag = void>
class Buckets {
 public:
  List<T, Tag>& operator[](uint64_t key) noexcept {
    return lists_[(key * 0x9E3779B97F4A7C15ULL) >> shift_];
  }

  size_t count() const noexcept { return count_; }
  std::span<List<T, Tag>> all() noexcept { return {lists_.get(), count()}; }

  // Changes nothing if it throws.
  template <class KeyOf>
  [[gnu::noinline]] void grow(KeyOf key_of) {
    const std::span old = all();
    const auto owner = std::exchange(lists_, make_line_array<List<T, Tag>>(2 * count()));
    --shift_;
    count_ *= 2;
    for (List<T, Tag>& list : old) {
      while (T* item = list.pop_front()) (*this)[key_of(*item)].push_back(*item);
    }
  }

 private:
  unsigned shift_ = 58;
  size_t count_ = size_t{1} << (64 - shift_);
  LineArray<List<T, Tag>> lists_ = make_line_array<List<T, Tag>>(count());
};

}  // namespace weft
