// What a test may know of the stand-ins for libcuda.so.1 and libhsa-runtime64.so.1. Each has a GPU
// of its own, which these words in $STAND_IN_GPU change:
//
//   no_dmabuf     it exports none
//   no_ipc        it opens no IPC handle, as between containers
//   peer_memory   a kernel's driver can pin its memory. The CPU can then touch it too
#pragma once

#include <atomic>
#include <cstddef>

namespace weft::stand_in {

// Each library exports one, as `stand_in_controls`.
struct Controls {
  std::atomic<size_t> calls;
  std::atomic<size_t> host_copies;        // between the host and the device
  std::atomic<size_t> host_bytes;         // of those
  std::atomic<size_t> pageable_bytes;     // of those, with host memory that was not pinned
  std::atomic<size_t> device_bytes;       // within the device
  std::atomic<size_t> exports;            // of dmabufs
  std::atomic<size_t> unordered_exports;  // of those, without SYNC_MEMOPS
  std::atomic<size_t> imports;            // IPC handles that are open
  // If it is not zero, that many copies from now one fails for lack of memory.
  std::atomic<size_t> failing_copy;
};

}  // namespace weft::stand_in
