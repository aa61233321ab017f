#pragma once

#include "softverbs/layout.hpp"
#include "util/fd.hpp"

namespace weft::softverbs {

// What `ulimit -f` allows, in bytes. It applies to a memfd too, and exceeding it raises SIGXFSZ.
size_t file_size_limit() noexcept;

// A memfd of `size` bytes, or as many as the file size limit allows. It has no name in any file
// system, so nothing is left behind after a kill, and it is sealed, so no peer can shrink it under
// our mapping. Throws if the limit is below `least`.
Fd create_segment_file(size_t least, size_t size);

// The shared mapping of such a file. If the file is shorter than `size`, private zeros follow it.
class SegmentMapping {
 public:
  SegmentMapping(const Fd& file, size_t least, size_t size);

  std::byte* data() const noexcept { return mapping_.data(); }
  size_t shared_size() const noexcept { return shared_size_; }

 private:
  size_t shared_size_;
  Mapping mapping_;
};

// A T in shared memory. At least its first T::kLeastSize bytes are shared.
template <class T>
class Segment : public SegmentMapping {
 public:
  static Fd create_file() { return create_segment_file(T::kLeastSize, sizeof(T)); }

  explicit Segment(const Fd& file) : SegmentMapping(file, T::kLeastSize, sizeof(T)) {}

  T& operator*() const noexcept { return *reinterpret_cast<T*>(data()); }
  T* operator->() const noexcept { return &**this; }
};

}  // namespace weft::softverbs
