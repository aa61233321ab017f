// NVIDIA's GPUs, through the driver API.

#include <algorithm>
#include <bit>
#include <cctype>
#include <map>
#include <mutex>
#include <vector>

#include "core/hmem/runtime.hpp"
#include "core/log.hpp"
#include "weft/cuda_driver.hpp"

namespace weft::hmem {
namespace {

// The calling thread may have no context, so each call that needs one borrows the GPU's primary
// context. Streams are kept for reuse and never destroyed, as the driver may be gone by then.
class Cuda final : public Runtime {
 public:
  explicit Cuda(const cuda::Driver& driver) noexcept : driver_(driver) {}

  fi_hmem_iface iface() const noexcept override { return FI_HMEM_CUDA; }

  // It fails while the driver is not initialized, and there is then no device memory.
  std::optional<Allocation> find(const void* address) override {
    unsigned type = 0;
    unsigned is_managed = 0;
    int device = 0;
    Allocation found{};
    std::array<unsigned, 6> attributes{cuda::kMemoryType, cuda::kIsManaged,  cuda::kDeviceOrdinal,
                                       cuda::kBufferId,   cuda::kRangeStart, cuda::kRangeSize};
    std::array<void*, 6> values{&type,     &is_managed,           &device,
                                &found.id, &found.range.iov_base, &found.range.iov_len};
    if (driver_.cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                       cuda::address_of(address)) != cuda::kSuccess ||
        (type != cuda::kDeviceMemory && is_managed == 0)) {
      return std::nullopt;
    }
    found.gpu = {this, static_cast<uint64_t>(std::max(device, 0))};
    found.is_managed = is_managed != 0;
    return found;
  }

  std::optional<Gpu> current_gpu() noexcept override {
    int device = 0;
    if (driver_.cuCtxGetDevice(&device) != cuda::kSuccess) return std::nullopt;
    return Gpu{this, static_cast<uint64_t>(device)};
  }

  std::string pci_address(const Gpu& gpu) override {
    std::array<char, 32> text{};
    driver_.cuDeviceGetPCIBusId(text.data(), text.size() - 1, device_of(gpu));
    for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
    return text.data();
  }

  // Memory from cuMemCreate has no such attribute, so there it takes the whole context.
  void order_copies(const Allocation& allocation) override {
    const cuda::Current current(driver_, context_of(allocation.gpu));
    const unsigned yes = 1;
    const cuda::Address start = cuda::address_of(allocation.range.iov_base);
    if (driver_.cuPointerSetAttribute(&yes, cuda::kSyncMemops, start) == cuda::kSuccess) return;
    unsigned flags = 0;
    check(driver_.cuCtxGetFlags(&flags), "cuCtxGetFlags");
    check(driver_.cuCtxSetFlags(flags | cuda::kContextSyncsMemops), "cuCtxSetFlags");
  }

  Dmabuf export_dmabuf(const Allocation& allocation, const iovec& part) override {
    int is_supported = 0;
    driver_.cuDeviceGetAttribute(&is_supported, cuda::kDmabufSupported, device_of(allocation.gpu));
    if (is_supported == 0) return {};
    const cuda::Current current(driver_, context_of(allocation.gpu));
    // The allocation may be a range of addresses that is only mapped in part.
    for (const iovec& range : {allocation.range, part}) {
      const iovec pages = rounded_out(range, getpagesize());
      const cuda::Address start = cuda::address_of(pages.iov_base);
      int fd = -1;
      if (covers(range, part) &&
          driver_.cuMemGetHandleForAddressRange(&fd, start, pages.iov_len, cuda::kDmabufHandle,
                                                0) == cuda::kSuccess)
        return {Fd::close_on_fork([fd] { return fd; }), cuda::address_of(part.iov_base) - start};
    }
    return {};
  }

  std::unique_ptr<Queue> open_queue(const Gpu& gpu) override {
    return std::make_unique<StreamQueue>(*this, gpu);
  }

  bool pin(const Gpu& gpu, const iovec& memory) override {
    const cuda::Current current(driver_, context_of(gpu));
    return driver_.cuMemHostRegister_v2(memory.iov_base, memory.iov_len,
                                        cuda::kPortableHostMemory) == cuda::kSuccess;
  }

  void unpin(const Gpu& gpu, const iovec& memory) override {
    const cuda::Current current(driver_, context_of(gpu));
    driver_.cuMemHostUnregister(memory.iov_base);
  }

  std::optional<IpcHandle> export_handle(const Allocation& allocation) override {
    const cuda::Current current(driver_, context_of(allocation.gpu));
    cuda::IpcHandle handle{};
    if (driver_.cuIpcGetMemHandle(&handle, cuda::address_of(allocation.range.iov_base)) !=
        cuda::kSuccess)
      return std::nullopt;
    return std::bit_cast<IpcHandle>(handle);
  }

  void* open_handle(const Gpu& gpu, const IpcHandle& handle, size_t /*size*/) override {
    const cuda::Current current(driver_, context_of(gpu));
    cuda::Address start = 0;
    const cuda::Result result = driver_.cuIpcOpenMemHandle_v2(
        &start, std::bit_cast<cuda::IpcHandle>(handle), cuda::kLazyPeerAccess);
    return result == cuda::kSuccess ? reinterpret_cast<void*>(start) : nullptr;
  }

  void close_handle(const Gpu& gpu, void* start) override {
    const cuda::Current current(driver_, context_of(gpu));
    driver_.cuIpcCloseMemHandle(cuda::address_of(start));
  }

 private:
  // Its stream does not wait for the application's kernels, which may be waiting for the message.
  class StreamQueue final : public Queue {
   public:
    StreamQueue(Cuda& owner, const Gpu& gpu) : owner_(owner), context_(owner.context_of(gpu)) {
      std::unique_lock guard(owner.mutex_);
      if (const auto spare = owner.spare_streams_.extract(context_)) {
        stream_ = spare.mapped();
        return;
      }
      guard.unlock();
      const cuda::Current current(owner.driver_, context_);
      owner.check(owner.driver_.cuStreamCreate(&stream_, cuda::kNonBlockingStream),
                  "cuStreamCreate");
    }
    ~StreamQueue() override {
      const std::lock_guard guard(owner_.mutex_);
      static_cast<void>(attempt([this] { owner_.spare_streams_.emplace(context_, stream_); }));
    }

    void copy(void* to, const void* from, size_t size) override {
      const cuda::Current current(owner_.driver_, context_);
      owner_.check(
          owner_.driver_.cuMemcpyAsync(cuda::address_of(to), cuda::address_of(from), size, stream_),
          "cuMemcpyAsync");
    }
    void wait() override {
      const cuda::Current current(owner_.driver_, context_);
      owner_.check(owner_.driver_.cuStreamSynchronize(stream_), "cuStreamSynchronize");
    }

   private:
    Cuda& owner_;
    cuda::Context context_;
    cuda::Stream stream_ = nullptr;
  };

  static int device_of(const Gpu& gpu) noexcept { return static_cast<int>(gpu.number); }

  void check(cuda::Result result, const char* call) const {
    if (result == cuda::kSuccess) return;
    const Status status = result == cuda::kOutOfMemory    ? Status::kNoMemory
                          : result == cuda::kInvalidValue ? Status::kFault
                                                          : Status::kIo;
    Log().fail(status, "%s failed with %s", call, driver_.describe(result));
  }

  cuda::Context context_of(const Gpu& gpu) {
    const std::lock_guard guard(mutex_);
    cuda::Context& context = contexts_[gpu.number];
    if (context == nullptr)
      check(driver_.cuDevicePrimaryCtxRetain(&context, device_of(gpu)), "cuDevicePrimaryCtxRetain");
    return context;
  }

  const cuda::Driver driver_;
  std::mutex mutex_;
  std::map<uint64_t, cuda::Context> contexts_;
  std::multimap<cuda::Context, cuda::Stream> spare_streams_;
};

}  // namespace

// Never destroyed: the application may close objects from its own exit handlers.
Runtime* cuda_runtime() {
  static Runtime* const runtime = []() -> Runtime* {
    if (cuda::Driver driver; driver.load()) return new Cuda(driver);
    Log().info("CUDA's memory cannot be used: %s", dlerror());
    return nullptr;
  }();
  return runtime;
}

}  // namespace weft::hmem
