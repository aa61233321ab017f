#pragma once

#include "util/fd.hpp"

// Memory that processes share by passing a descriptor.

namespace weft {

// What `ulimit -f` allows, in bytes. It applies to a memfd too, and exceeding it raises SIGXFSZ.
size_t file_size_limit() noexcept;

// A memfd of `size` bytes, or as many as the file size limit allows. It has no name in any file
// system, so nothing is left behind after a kill, and it is sealed, so no peer can shrink it under
// our mapping. Throws EFBIG, with a text for the user, if the limit is below `least`.
Fd create_segment_file(const char* name, size_t least, size_t size);

// The size of a peer's segment file. Throws unless it is sealed, and within these bounds.
size_t size_of_segment(const Fd& file, size_t least, size_t most);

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

}  // namespace weft
