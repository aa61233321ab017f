// What the module itself asks of CUDA. No call needs the GIL, and each throws Failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace weft::python::gpu {

// Whether something in this process has loaded the driver already.
bool is_driver_loaded() noexcept;
void require_driver();

// Nothing for host memory, and for an address that CUDA does not know.
std::optional<int> device_of(const void* address);

// Waits for the work on another library's stream. 1 and 2 name the default streams.
void wait_for(int device, uintptr_t stream);

// A stream for one thread's use, which waits for no other work unless it is told to.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  ~Stream();

  uintptr_t handle() const noexcept { return handle_; }
  // Either end may be in host memory. It has ended on return.
  void copy(void* to, const void* from, size_t size) const;

 private:
  int device_;
  uintptr_t handle_ = 0;
};

}  // namespace weft::python::gpu
