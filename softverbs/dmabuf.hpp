#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "util/fd.hpp"

namespace weft::softverbs {

struct DmabufRange {
  int fd;
  uint64_t offset;
  size_t length;
};

// soft0's own view of a part of a dmabuf, which it keeps alive after its descriptor is closed.
class DmabufMapping {
 public:
  DmabufMapping(const DmabufRange& range, bool writable)
      : lead_(checked(range).offset % getpagesize()),
        pages_(lead_ + range.length, range.fd, static_cast<off_t>(range.offset - lead_), writable) {
  }

  std::byte* data() const noexcept { return pages_.data() + lead_; }

 private:
  static const DmabufRange& checked(const DmabufRange& range) {
    struct stat file {};
    if (fstat(range.fd, &file) != 0) throw_errno(errno, "a dmabuf's descriptor");
    const auto size = static_cast<uint64_t>(file.st_size);
    if (range.length == 0 || range.offset > size || range.length > size - range.offset)
      throw_errno(EINVAL, "a range that is not within its dmabuf");
    return range;
  }

  size_t lead_;  // the bytes of the first page that are before the range
  Mapping pages_;
};

}  // namespace weft::softverbs
