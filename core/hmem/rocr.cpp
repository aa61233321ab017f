// AMD's GPUs, through the ROCr runtime.

#include <map>
#include <mutex>

#include "core/hmem/rocr_driver.hpp"
#include "core/hmem/runtime.hpp"
#include "core/log.hpp"

namespace weft::hmem {
namespace {

class Rocr final : public Runtime {
 public:
  explicit Rocr(const rocr::Driver& driver) noexcept : driver_(driver) {}

  fi_hmem_iface iface() const noexcept override { return FI_HMEM_ROCR; }

  // It fails while the runtime is not initialized, and there is then no device memory.
  std::optional<Allocation> find(const void* address) override {
    rocr::PointerInfo info{};
    unsigned agent_type = 0;
    if (driver_.hsa_amd_pointer_info(address, &info, nullptr, nullptr, nullptr) != rocr::kSuccess ||
        info.type == rocr::kUnknown || info.type == rocr::kLocked ||
        driver_.hsa_agent_get_info(info.owner, rocr::kAgentType, &agent_type) != rocr::kSuccess ||
        agent_type != rocr::kGpu) {
      return std::nullopt;
    }
    return Allocation{{this, info.owner.handle}, {info.start, info.length}, id_of(info)};
  }

  std::string pci_address(const Gpu& gpu) override {
    uint32_t domain = 0;
    uint32_t id = 0;
    driver_.hsa_agent_get_info({gpu.number}, rocr::kAgentPciDomain, &domain);
    driver_.hsa_agent_get_info({gpu.number}, rocr::kAgentPciId, &id);
    std::array<char, 32> text{};
    snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", domain, id >> 8 & 0xFF, id >> 3 & 0x1F,
             id & 7);
    return text.data();
  }

  Dmabuf export_dmabuf(const Allocation& /*allocation*/, const iovec& part) override {
    int fd = -1;
    uint64_t offset = 0;
    if (driver_.hsa_amd_portable_export_dmabuf(part.iov_base, part.iov_len, &fd, &offset) !=
        rocr::kSuccess)
      return {};
    return {Fd::close_on_fork([fd] { return fd; }), offset};
  }

  std::unique_ptr<Queue> open_queue(const Gpu& /*gpu*/) override {
    return std::make_unique<BlockingQueue>(driver_);
  }

  std::optional<IpcHandle> export_handle(const Allocation& allocation) override {
    rocr::IpcHandle own{};
    if (driver_.hsa_amd_ipc_memory_create(allocation.range.iov_base, allocation.range.iov_len,
                                          &own) != rocr::kSuccess)
      return std::nullopt;
    IpcHandle handle{};
    std::memcpy(handle.data(), &own, sizeof own);
    return handle;
  }

  void* open_handle(const Gpu& gpu, const IpcHandle& handle, size_t size) override {
    rocr::IpcHandle own{};
    std::memcpy(&own, handle.data(), sizeof own);
    const rocr::Agent agent{gpu.number};
    void* start = nullptr;
    const rocr::Result result = driver_.hsa_amd_ipc_memory_attach(&own, size, 1, &agent, &start);
    return result == rocr::kSuccess ? start : nullptr;
  }

  void close_handle(const Gpu& /*gpu*/, void* start) override {
    driver_.hsa_amd_ipc_memory_detach(start);
  }

 private:
  // The runtime pins host memory by itself, for the length of each copy.
  class BlockingQueue final : public Queue {
   public:
    explicit BlockingQueue(const rocr::Driver& driver) noexcept : driver_(driver) {}

    void copy(void* to, const void* from, size_t size) override {
      const rocr::Result result = driver_.hsa_memory_copy(to, from, size);
      if (result == rocr::kSuccess) return;
      const char* text = "an unknown error";
      driver_.hsa_status_string(result, &text);
      const Status status = result == rocr::kOutOfResources    ? Status::kNoMemory
                            : result == rocr::kInvalidArgument ? Status::kFault
                                                               : Status::kIo;
      Log().fail(status, "hsa_memory_copy failed: %s", text);
    }
    void wait() override {}

   private:
    const rocr::Driver& driver_;
  };

  // ROCr numbers no allocation, but says when one from a pool is freed. Any other is new each time.
  // It may call back under a lock of its own, so ours is not held while we call it.
  uint64_t id_of(const rocr::PointerInfo& info) {
    std::unique_lock guard(mutex_);
    if (info.type != rocr::kAllocated) return ++last_id_;
    const auto [entry, is_new] = ids_.try_emplace(info.start, last_id_ + 1);
    if (!is_new) return entry->second;
    const uint64_t id = ++last_id_;
    guard.unlock();
    if (driver_.hsa_amd_register_deallocation_callback(info.start, forget, this) != rocr::kSuccess)
      forget(info.start, this);
    return id;
  }

  static void forget(void* start, void* self) noexcept {
    auto& rocr = *static_cast<Rocr*>(self);
    const std::lock_guard guard(rocr.mutex_);
    rocr.ids_.erase(start);
  }

  const rocr::Driver driver_;
  std::mutex mutex_;
  std::map<void*, uint64_t> ids_;
  uint64_t last_id_ = 0;
};

}  // namespace

// Never destroyed: the runtime may still call back.
Runtime* rocr_runtime() {
  static Runtime* const runtime = []() -> Runtime* {
    if (rocr::Driver driver; driver.load()) return new Rocr(driver);
    Log().info("ROCr's memory cannot be used: %s", dlerror());
    return nullptr;
  }();
  return runtime;
}

}  // namespace weft::hmem
