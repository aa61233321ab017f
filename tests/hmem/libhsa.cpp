// A stand-in for AMD's ROCr runtime, with one GPU. Nothing works before hsa_init().

#include <bit>

#include "core/hmem/rocr_driver.hpp"
#include "tests/hmem/gpu.hpp"
#include "tests/hmem/rocr_application.hpp"

namespace weft::rocr {
namespace {

using stand_in::Gpu;

constexpr Agent kAgent{0x5000};

constinit bool is_initialized = false;
auto& callbacks = *new std::multimap<void*, std::pair<OnFree, void*>>;

template <class Fn>
Result initialized(Fn call) {
  const auto guard = Gpu::enter();
  return is_initialized ? call(Gpu::get()) : kNotInitialized;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// A definition of another type is then an error.
#define WEFT_DECLARE(name, parameters) Result name parameters;
WEFT_ROCR_CALLS(WEFT_DECLARE)
WEFT_ROCR_APPLICATION_CALLS(WEFT_DECLARE)

Result hsa_init() {
  const auto guard = Gpu::enter();
  return is_initialized = true, kSuccess;
}

Result hsa_amd_memory_pool_allocate(Pool /*pool*/, size_t size, uint32_t /*flags*/, void** start) {
  return initialized([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.allocate(size);
    if (block != nullptr) *start = block->start;
    return block != nullptr ? kSuccess : kOutOfResources;
  });
}

Result hsa_amd_memory_pool_free(void* start) {
  return initialized([&](Gpu& gpu) {
    while (const auto callback = callbacks.extract(start))
      callback.mapped().first(start, callback.mapped().second);
    return gpu.release(start, false) ? kSuccess : kInvalidArgument;
  });
}

Result hsa_status_string(Result status, const char** text) {
  *text = status == kOutOfResources ? "HSA_STATUS_ERROR_OUT_OF_RESOURCES" : "HSA_STATUS_ERROR";
  return kSuccess;
}

Result hsa_agent_get_info(Agent agent, unsigned attribute, void* value) {
  return initialized([&](Gpu&) {
    *static_cast<uint32_t*>(value) = attribute == kAgentType    ? kGpu
                                     : attribute == kAgentPciId ? 0xFE00
                                                                : 0;
    return agent.handle == kAgent.handle ? kSuccess : kInvalidArgument;
  });
}

Result hsa_memory_copy(void* to, const void* from, size_t size) {
  return initialized([&](Gpu& gpu) {
    if (!gpu.can_copy(to, from, size)) return kInvalidArgument;
    return gpu.count_copy(to, from, size, true) ? (gpu.copy(to, from, size), kSuccess)
                                                : kOutOfResources;
  });
}

Result hsa_amd_pointer_info(const void* of, PointerInfo* info, void* (* /*allocate*/)(size_t),
                            uint32_t* /*agent_count*/, Agent** /*agents*/) {
  return initialized([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.find(of);
    if (info->size < sizeof *info) return kInvalidArgument;
    *info = block == nullptr ? PointerInfo{.type = kUnknown}
                             : PointerInfo{.type = block->is_imported ? kImported : kAllocated,
                                           .start = block->start,
                                           .length = block->size,
                                           .owner = kAgent};
    return kSuccess;
  });
}

Result hsa_amd_register_deallocation_callback(void* start, OnFree callback, void* user) {
  return initialized([&](Gpu& gpu) {
    if (gpu.find(start) == nullptr) return kInvalidArgument;
    return callbacks.emplace(start, std::pair(callback, user)), kSuccess;
  });
}

Result hsa_amd_portable_export_dmabuf(const void* start, size_t size, int* fd, uint64_t* offset) {
  return initialized([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.find(start);
    if (block == nullptr || block != gpu.find(static_cast<const std::byte*>(start) + size - 1) ||
        stand_in::has_trait("no_dmabuf"))
      return kFailure;
    *offset = static_cast<const std::byte*>(start) - block->start + block->lead;
    return (*fd = Gpu::export_dmabuf(*block)) >= 0 ? kSuccess : kOutOfResources;
  });
}

Result hsa_amd_ipc_memory_create(void* start, size_t size, IpcHandle* handle) {
  return initialized([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.find(start);
    if (block == nullptr || block->start != start || block->size != size) return kInvalidArgument;
    Gpu::Handle own = Gpu::handle_of(*block);
    own.inode = 0;  // as ROCr's may, it comes again for a later allocation
    return *handle = std::bit_cast<IpcHandle>(own), kSuccess;
  });
}

Result hsa_amd_ipc_memory_attach(const IpcHandle* handle, size_t size, uint32_t agent_count,
                                 const Agent* agents, void** start) {
  return initialized([&](Gpu& gpu) {
    const auto own = std::bit_cast<Gpu::Handle>(*handle);
    const bool is_sound = size == own.size && agent_count == 1 && agents->handle == kAgent.handle;
    const Gpu::Block* block = is_sound ? gpu.import(own) : nullptr;
    if (block != nullptr) *start = block->start;
    return block != nullptr ? kSuccess : kInvalidArgument;
  });
}

Result hsa_amd_ipc_memory_detach(void* start) {
  return initialized(
      [&](Gpu& gpu) { return gpu.release(start, true) ? kSuccess : kInvalidArgument; });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace weft::rocr
