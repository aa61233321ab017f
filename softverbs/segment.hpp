#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/fd.hpp"

namespace weft::softverbs {

// A T in a memfd. It has no name in any file system, so nothing is left behind after a kill, and
// it is sealed, so no peer can shrink it under our mapping.
template <class T>
class Segment {
 public:
  static Fd create_file() {
    Fd file(memfd_create("softverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
    if (ftruncate(file.get(), sizeof(T)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
      throw_errno(errno, "sizing a segment");
    }
    return file;
  }

  explicit Segment(const Fd& file) : mapping_(sizeof(T), checked(file)) {}

  T& operator*() const noexcept { return *reinterpret_cast<T*>(mapping_.data()); }
  T* operator->() const noexcept { return &**this; }

 private:
  static int checked(const Fd& file) {
    struct stat status {};
    const int seals = fcntl(file.get(), F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
        status.st_size != sizeof(T)) {
      throw_errno(EPROTO, "a peer's segment");
    }
    return file.get();
  }

  Mapping mapping_;
};

}  // namespace weft::softverbs
