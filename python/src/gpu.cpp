#include "gpu.hpp"

#include <rdma/fi_errno.h>

#include <map>
#include <mutex>
#include <weft/cuda_driver.hpp>

#include "errors.hpp"

namespace weft::python::gpu {
namespace {

// Never destroyed, nor are its streams: the driver may be gone by then.
struct Cuda {
  Cuda() {
    if (!driver.load()) throw Failure(FI_ENODATA, std::string("gpu=True needs CUDA: ") + dlerror());
  }
  static Cuda& get() {
    static Cuda& only = *new Cuda;
    return only;
  }

  void require(cuda::Result result, const char* call) const {
    if (result == cuda::kSuccess) return;
    throw Failure(result == cuda::kOutOfMemory ? FI_ENOMEM : FI_EIO,
                  std::string(call) + " failed with " + driver.describe(result));
  }

  cuda::Current enter(int device) {
    const std::lock_guard guard(mutex);
    cuda::Context& context = contexts[device];
    if (context == nullptr)
      require(driver.cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
    return {driver, context};
  }

  cuda::Driver driver;
  std::mutex mutex;
  std::map<int, cuda::Context> contexts;
  std::multimap<int, uintptr_t> spare_streams;
};

cuda::Stream stream_at(uintptr_t handle) noexcept { return reinterpret_cast<cuda::Stream>(handle); }

}  // namespace

bool is_driver_loaded() noexcept { return cuda::Driver().load(RTLD_NOLOAD); }

void require_driver() { Cuda::get(); }

std::optional<int> device_of(const void* address) {
  unsigned type = 0;
  unsigned is_managed = 0;
  int device = 0;
  std::array<unsigned, 3> attributes{cuda::kMemoryType, cuda::kIsManaged, cuda::kDeviceOrdinal};
  std::array<void*, 3> values{&type, &is_managed, &device};
  Cuda::get().driver.cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                            cuda::address_of(address));
  if (type != cuda::kDeviceMemory && is_managed == 0) return std::nullopt;
  return std::max(device, 0);
}

void wait_for(int device, uintptr_t stream) {
  Cuda& api = Cuda::get();
  const cuda::Current current = api.enter(device);
  api.require(api.driver.cuStreamSynchronize(stream_at(stream)), "cuStreamSynchronize");
}

Stream::Stream(int device) : device_(device) {
  Cuda& api = Cuda::get();
  const cuda::Current current = api.enter(device);
  const std::lock_guard guard(api.mutex);
  if (const auto spare = api.spare_streams.extract(device)) {
    handle_ = spare.mapped();
    return;
  }
  cuda::Stream made = nullptr;
  api.require(api.driver.cuStreamCreate(&made, cuda::kNonBlockingStream), "cuStreamCreate");
  handle_ = reinterpret_cast<uintptr_t>(made);
}

Stream::~Stream() {
  try {
    Cuda& api = Cuda::get();
    const std::lock_guard guard(api.mutex);
    api.spare_streams.emplace(device_, handle_);
  } catch (...) {
    // The next user makes another.
  }
}

void Stream::copy(void* to, const void* from, size_t size) const {
  Cuda& api = Cuda::get();
  const cuda::Current current = api.enter(device_);
  api.require(api.driver.cuMemcpyAsync(cuda::address_of(to), cuda::address_of(from), size,
                                       stream_at(handle_)),
              "cuMemcpyAsync");
  wait_for(device_, handle_);
}

}  // namespace weft::python::gpu
