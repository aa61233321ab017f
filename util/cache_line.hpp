#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace weft {

// Memory that is written for each small message takes whole cache lines. Otherwise the heap could
// put two threads' endpoints on one line, and cause false sharing.
inline constexpr size_t kCacheLine = 64;

constexpr size_t whole_lines(size_t bytes) noexcept {
  return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

template <class T>
struct LineArrayDeleter {
  void operator()(T* items) const noexcept {
    std::destroy_n(items, count);
    ::operator delete (items, std::align_val_t{kCacheLine});
  }

  size_t count = 0;
};

template <class T>
using LineArray = std::unique_ptr<T[], LineArrayDeleter<T>>;

// Works as std::make_unique_for_overwrite does, but the array shares no cache line.
template <class T>
LineArray<T> make_line_array(size_t count) {
  static_assert(std::is_nothrow_default_constructible_v<T>);
  const size_t bytes = count * sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  auto* items = static_cast<T*>(::operator new (whole_lines(bytes), std::align_val_t{kCacheLine}));
  std::uninitialized_default_construct_n(items, count);
  return {items, {count}};
}

}  // namespace weft
