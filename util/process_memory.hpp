#pragma once

#include <sys/uio.h>

#include <cerrno>

#include "util/bytes.hpp"

namespace weft {

enum class CopyResult : uint8_t {
  kDone,
  kFault,  // a buffer on either side is not mapped, or the two differ in length
  kNoProcess,
  kForbidden,  // by Yama, seccomp, or the other process's credentials
};

// Has the kernel copy `size` bytes, fewer than 2 GiB, from or to another process.
inline CopyResult copy_with_process(pid_t process, bool write, Iovs local, Iovs remote,
                                    size_t size) noexcept {
  const auto call = write ? process_vm_writev : process_vm_readv;
  const ssize_t copied = call(process, local.data(), local.size(), remote.data(), remote.size(), 0);
  if (copied >= 0)
    return static_cast<size_t>(copied) == size ? CopyResult::kDone : CopyResult::kFault;
  if (errno == ESRCH) return CopyResult::kNoProcess;
  return errno == EFAULT || errno == ENOMEM ? CopyResult::kFault : CopyResult::kForbidden;
}

}  // namespace weft
