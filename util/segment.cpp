#include "util/segment.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <string>

namespace weft {

size_t file_size_limit() noexcept {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

Fd create_segment_file(const char* name, size_t least, size_t size) {
  const size_t limit = file_size_limit();
  if (limit < least) {
    const std::string cause = "the file size limit (ulimit -f) of " + std::to_string(limit) +
                              " bytes is too low for a shared segment of " + std::to_string(least);
    throw_errno(EFBIG, cause.c_str());
  }
  Fd file = Fd::close_on_fork(
      [name] { return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING); }, "memfd_create");
  if (ftruncate(file.get(), static_cast<off_t>(std::min(size, limit))) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno(errno, "sizing a segment");
  }
  return file;
}

size_t size_of_segment(const Fd& file, size_t least, size_t most) {
  struct stat status {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      std::cmp_less(status.st_size, least) || std::cmp_greater(status.st_size, most)) {
    throw_errno(EPROTO, "a peer's segment");
  }
  return status.st_size;
}

SegmentMapping::SegmentMapping(const Fd& file, size_t least, size_t size)
    : shared_size_(size_of_segment(file, least, size)),
      mapping_(size, shared_size_ == size ? file.get() : -1) {
  if (shared_size_ != size && mmap(data(), shared_size_, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_FIXED, file.get(), 0) == MAP_FAILED) {
    throw_errno(errno, "mmap");
  }
}

}  // namespace weft
