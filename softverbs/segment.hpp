#pragma once

#include "softverbs/layout.hpp"
#include "softverbs/log.hpp"
#include "util/segment.hpp"

namespace weft::softverbs {

// A T in shared memory. At least its first T::kLeastSize bytes are shared.
template <class T>
class Segment : public SegmentMapping {
 public:
  static Fd create_file() try {
    return create_segment_file("softverbs", T::kLeastSize, sizeof(T));
  } catch (const std::system_error& error) {
    if (error.code().value() == EFBIG) warn("%s", error.what());
    throw;
  }
  explicit Segment(const Fd& file) : SegmentMapping(file, T::kLeastSize, sizeof(T)) {}

  T& operator*() const noexcept { return *reinterpret_cast<T*>(data()); }
  T* operator->() const noexcept { return &**this; }
};

}  // namespace weft::softverbs
