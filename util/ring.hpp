#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "util/cache_line.hpp"

namespace weft {

// A single-threaded first-in, first-out queue in one array, whose size is a power of two.
template <class T>
class Ring {
 public:
  explicit Ring(size_t capacity)
      : mask_(std::bit_ceil(std::max<size_t>(capacity, 1)) - 1),
        items_(make_line_array<T>(mask_ + 1)) {}

  size_t size() const noexcept { return tail_ - head_; }
  bool empty() const noexcept { return tail_ == head_; }
  bool full() const noexcept { return size() > mask_; }
  size_t room() const noexcept { return mask_ + 1 - size(); }

  T& front() noexcept { return items_[head_ & mask_]; }
  T& operator[](size_t index) noexcept { return items_[(head_ + index) & mask_]; }
  void pop(size_t count = 1) noexcept { head_ += count; }

  // Appends an element for the caller to fill in. The ring must not be full.
  T& push() noexcept { return items_[tail_++ & mask_]; }

  // For a loop that also writes elsewhere: a copy of these can stay in registers.
  struct View {
    T& operator[](size_t index) const noexcept { return items[(start + index) & mask]; }

    T* items;
    size_t start;
    size_t mask;
  };
  View view() noexcept { return {items_.get(), head_, mask_}; }
  // A view of the free places. commit() appends those before its start.
  View cursor() noexcept { return {items_.get(), tail_, mask_}; }
  void commit(const View& cursor) noexcept { tail_ = cursor.start; }

  void grow() {
    Ring larger(2 * (mask_ + 1));
    for (; !empty(); pop()) larger.push() = std::move(front());
    *this = std::move(larger);
  }

  template <class Predicate>
  void erase_if(Predicate matches) noexcept {
    size_t kept = 0;
    for (size_t i = 0; i < size(); ++i) {
      if (!matches((*this)[i])) (*this)[kept++] = (*this)[i];
    }
    tail_ = head_ + kept;
  }

 private:
  size_t head_ = 0;
  size_t tail_ = 0;
  size_t mask_;
  LineArray<T> items_;
};

}  // namespace weft
