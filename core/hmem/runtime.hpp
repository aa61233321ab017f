#pragma once

#include <rdma/fi_domain.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "util/bytes.hpp"
#include "util/fd.hpp"

// Device memory: that of a GPU, whose addresses the CPU must never touch.
namespace weft::hmem {

class Runtime;

struct Gpu {
  bool operator==(const Gpu&) const = default;

  Runtime* runtime;
  uint64_t number;  // the runtime's name for it
};

inline bool covers(const iovec& whole, const iovec& part) noexcept {
  const size_t offset =
      reinterpret_cast<uintptr_t>(part.iov_base) - reinterpret_cast<uintptr_t>(whole.iov_base);
  return offset <= whole.iov_len && part.iov_len <= whole.iov_len - offset;
}

// The smallest range round `part` that starts and ends at multiples of `unit`.
inline iovec rounded_out(const iovec& part, size_t unit) noexcept {
  const auto start = reinterpret_cast<uintptr_t>(part.iov_base);
  const uintptr_t first = start / unit * unit;
  return {reinterpret_cast<void*>(first), (start + part.iov_len - first + unit - 1) / unit * unit};
}

struct Allocation {
  Gpu gpu;
  iovec range;
  uint64_t id;      // no later allocation at the same address has it
  bool is_managed;  // it migrates, so that only its runtime can reach it
};

// A file that a NIC can register, and where a range starts in it.
struct Dmabuf {
  Fd file;
  uint64_t offset = 0;
};

// With this, another process on the host can map an allocation.
using IpcHandle = std::array<std::byte, 64>;

// Copies that one GPU makes, in order. Either end of each may be in host memory.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void copy(void* to, const void* from, size_t size) = 0;
  // Afterwards the data is visible, to the CPU and to the GPU.
  virtual void wait() = 0;
};

// A vendor's library, which the application has initialized if it has any such memory. Any thread
// may call it. A call that fails logs the cause and throws, unless it has an empty answer for that.
class Runtime {
 public:
  virtual fi_hmem_iface iface() const noexcept = 0;
  // Nothing for host memory, and for an address that it does not know.
  virtual std::optional<Allocation> find(const void* address) = 0;
  // The one that the calling thread works with.
  virtual std::optional<Gpu> current_gpu() noexcept { return std::nullopt; }
  // As in sysfs. It may be empty.
  virtual std::string pci_address(const Gpu& gpu) = 0;

  // Makes the application's own copies end before they return, so that a NIC does not overtake
  // them.
  virtual void order_copies(const Allocation& /*allocation*/) {}
  virtual Dmabuf export_dmabuf(const Allocation& allocation, const iovec& part) = 0;

  virtual std::unique_ptr<Queue> open_queue(const Gpu& gpu) = 0;
  // Makes copies with this host memory quicker, if it can. unpin() must follow if it returns true.
  virtual bool pin(const Gpu& /*gpu*/, const iovec& /*memory*/) { return false; }
  virtual void unpin(const Gpu& /*gpu*/, const iovec& /*memory*/) {}

  virtual std::optional<IpcHandle> export_handle(const Allocation& allocation) = 0;
  // Null if the handle cannot be used. `size` is what its exporter claims.
  virtual void* open_handle(const Gpu& gpu, const IpcHandle& handle, size_t size) = 0;
  virtual void close_handle(const Gpu& gpu, void* start) = 0;

 protected:
  ~Runtime() = default;
};

// Each loads its library on the first call, and gives null if there is none.
Runtime* cuda_runtime();
Runtime* rocr_runtime();

inline Runtime* runtime_for(fi_hmem_iface iface) {
  return iface == FI_HMEM_CUDA ? cuda_runtime() : iface == FI_HMEM_ROCR ? rocr_runtime() : nullptr;
}

}  // namespace weft::hmem
