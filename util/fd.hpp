#pragma once

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <utility>

#include "util/fork_lock.hpp"

namespace weft {

[[noreturn]] inline void throw_errno(int error, const char* what) {
  throw std::system_error(error, std::generic_category(), what);
}

// Owns a file descriptor. Whatever the plug-in or soft0 opens comes from close_on_fork().
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  // Takes the result of the system call `what`, and throws if that failed.
  Fd(int fd, const char* what) : fd_(fd) {
    if (fd < 0) throw_errno(errno, what);
  }
  // Takes one that was opened under this lock, and keeps it from forked children.
  Fd(const ForkLock& lock, int fd) noexcept : fd_(fd), marked_(true) { lock.mark(fd); }
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)), marked_(other.marked_) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(marked_, other.marked_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) marked_ ? unmark_and_close() : void(close(fd_));
  }

  // Takes the result of `open`, which must not block, and keeps it from forked children. If that
  // failed, the first form is empty, with errno set, and the second throws.
  template <class Fn>
  static Fd close_on_fork(Fn open) {
    const ForkLock lock;
    return {lock, open()};
  }
  template <class Fn>
  static Fd close_on_fork(Fn open, const char* what) {
    Fd opened = close_on_fork(open);
    if (!opened) throw_errno(errno, what);
    return opened;
  }

  int get() const noexcept { return fd_; }
  // A child inherits the descriptor from now on.
  int release() noexcept {
    if (marked_) ForkLock().unmark(fd_);
    return std::exchange(fd_, -1);
  }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  void unmark_and_close() const noexcept {
    const ForkLock lock;
    lock.unmark(fd_);
    close(fd_);
  }

  int fd_ = -1;
  bool marked_ = false;
};

// A descriptor that is readable from raise() until clear().
class Signal {
 public:
  Signal()
      : fd_(Fd::close_on_fork([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }, "eventfd")) {}

  int fd() const noexcept { return fd_.get(); }
  void raise() noexcept { eventfd_write(fd(), 1); }
  void clear() noexcept {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

 private:
  Fd fd_;
};

// Owns a mapping: of a file, shared, or without one, private and zeroed.
class Mapping {
 public:
  explicit Mapping(size_t size, int fd = -1, off_t offset = 0, bool writable = true)
      : size_(size),
        data_(mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0),
                   fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, offset)) {
    if (data_ == MAP_FAILED) throw_errno(errno, "mmap");
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  std::byte* data() const noexcept { return static_cast<std::byte*>(data_); }
  size_t size() const noexcept { return size_; }

 private:
  size_t size_;
  void* data_;
};

}  // namespace weft
