// A stand-in for NVIDIA's driver, with one GPU. As there, nothing works before cuInit(), most calls
// need a context, and a copy may not begin until its stream is waited for.

#include <cstring>
#include <deque>
#include <functional>
#include <vector>

#include "tests/hmem/gpu.hpp"
#include "weft/cuda_driver.hpp"

namespace weft::cuda {

using stand_in::Gpu;

struct OpaqueContext {
  unsigned flags;
};
struct OpaqueStream {
  std::vector<std::function<void()>> copies;
};

namespace {

constinit bool is_initialized = false;
constinit OpaqueContext primary{};
constinit thread_local int pushed = 0;
auto& pinned = *new std::map<const std::byte*, size_t>;
auto& default_stream = *new OpaqueStream;

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

template <class Fn>
Result initialized(Fn call) {
  const auto guard = Gpu::enter();
  return is_initialized ? call(Gpu::get()) : kNotInitialized;
}

template <class Fn>
Result in_context(Fn call) {
  return initialized([&](Gpu& gpu) -> Result { return pushed != 0 ? call(gpu) : kInvalidContext; });
}

template <class Fn>
Result on_device(int device, Fn call) {
  return initialized(
      [&](Gpu&) -> Result { return device == 0 ? (call(), kSuccess) : kInvalidDevice; });
}

bool is_pinned(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  auto after = pinned.upper_bound(byte);
  return after != pinned.begin() && (--after, byte < after->first + after->second);
}

// The numbers below 3 name the default streams.
OpaqueStream& stream_of(Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) < 3 ? default_stream : *stream;
}

Result allocate(Address* address, size_t size, bool is_managed) {
  return in_context([&](Gpu& gpu) -> Result {
    Gpu::Block* block = size != 0 ? gpu.allocate(size) : nullptr;
    if (block == nullptr) return size != 0 ? kOutOfMemory : kInvalidValue;
    block->is_managed = is_managed;
    *address = address_of(block->start);
    return kSuccess;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

// A definition of another type is then an error.
#define WEFT_DECLARE(name, parameters) Result name parameters;
WEFT_CUDA_CALLS(WEFT_DECLARE)

Result cuInit(unsigned flags) {
  const auto guard = Gpu::enter();
  is_initialized = flags == 0;
  return is_initialized ? kSuccess : kInvalidValue;
}

Result cuGetErrorName(Result error, const char** name) {
  *name = error == kOutOfMemory      ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == kInvalidValue   ? "CUDA_ERROR_INVALID_VALUE"
          : error == kInvalidContext ? "CUDA_ERROR_INVALID_CONTEXT"
                                     : nullptr;
  return *name != nullptr ? kSuccess : kInvalidValue;
}

Result cuDeviceGetAttribute(int* value, unsigned attribute, int device) {
  return on_device(
      device, [&] { *value = attribute == kDmabufSupported && !stand_in::has_trait("no_dmabuf"); });
}

Result cuDeviceGetPCIBusId(char* text, int size, int device) {
  return on_device(device, [&] { snprintf(text, size, "0000:FE:00.0"); });
}

Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  return on_device(device, [&] { *context = &primary; });
}

Result cuCtxPushCurrent_v2(Context context) {
  return initialized(
      [&](Gpu&) { return context == &primary ? (++pushed, kSuccess) : kInvalidContext; });
}

Result cuCtxPopCurrent_v2(Context* context) {
  return in_context([&](Gpu&) { return --pushed, *context = &primary, kSuccess; });
}

Result cuCtxGetDevice(int* device) {
  return in_context([&](Gpu&) { return *device = 0, kSuccess; });
}

Result cuCtxGetFlags(unsigned* flags) {
  return in_context([&](Gpu&) { return *flags = primary.flags, kSuccess; });
}

Result cuCtxSetFlags(unsigned flags) {
  return in_context([&](Gpu&) { return primary.flags = flags, kSuccess; });
}

// An address that it does not know is no error, and gets zeros.
Result cuPointerGetAttributes(unsigned count, unsigned* attributes, void** values, Address of) {
  return initialized([&](Gpu& gpu) {
    const Gpu::Block none{};
    const Gpu::Block* found = gpu.find(pointer(of));
    const Gpu::Block& block = found != nullptr ? *found : none;
    for (unsigned i = 0; i < count; ++i) {
      const auto give = [&](auto value) { std::memcpy(values[i], &value, sizeof value); };
      switch (attributes[i]) {
        case kMemoryType:
          give(found != nullptr ? kDeviceMemory : is_pinned(pointer(of)) ? 1U : 0U);
          break;
        case kIsManaged: give(unsigned{block.is_managed}); break;
        case kDeviceOrdinal: give(found != nullptr ? 0 : -2); break;
        case kBufferId: give(block.id); break;
        case kRangeStart: give(address_of(block.start)); break;
        case kRangeSize: give(block.size); break;
        default: return kInvalidValue;
      }
    }
    return kSuccess;
  });
}

Result cuPointerSetAttribute(const void* value, unsigned attribute, Address of) {
  return initialized([&](Gpu& gpu) {
    Gpu::Block* block = gpu.find(pointer(of));
    if (block == nullptr || attribute != kSyncMemops) return kInvalidValue;
    block->syncs_memops = *static_cast<const unsigned*>(value) != 0;
    return kSuccess;
  });
}

Result cuMemAlloc_v2(Address* address, size_t size) { return allocate(address, size, false); }

Result cuMemAllocManaged(Address* address, size_t size, unsigned /*flags*/) {
  return allocate(address, size, true);
}

Result cuMemFree_v2(Address address) {
  return in_context(
      [&](Gpu& gpu) { return gpu.release(pointer(address), false) ? kSuccess : kInvalidValue; });
}

Result cuMemHostRegister_v2(void* memory, size_t size, unsigned /*flags*/) {
  return in_context([&](Gpu&) {
    return pinned.emplace(static_cast<std::byte*>(memory), size).second ? kSuccess : kInvalidValue;
  });
}

Result cuMemHostUnregister(void* memory) {
  return in_context([&](Gpu&) {
    return pinned.erase(static_cast<std::byte*>(memory)) != 0 ? kSuccess : kInvalidValue;
  });
}

// A file cannot start amid another, so unlike the driver it exports only from an allocation's first
// page.
Result cuMemGetHandleForAddressRange(void* handle, Address start, size_t size, unsigned type,
                                     unsigned long long flags) {
  return in_context([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.find(pointer(start));
    if (block == nullptr) block = gpu.find(pointer(start + 512));
    if (block == nullptr || (start | size) % getpagesize() != 0 || size > block->pages->size() ||
        type != kDmabufHandle || flags != 0 || block->is_managed)
      return kInvalidValue;
    if (stand_in::has_trait("no_dmabuf") || pointer(start) != block->start - block->lead)
      return kNotSupported;
    stand_in::stand_in_controls.unordered_exports += block->syncs_memops ? 0 : 1;
    return (*static_cast<int*>(handle) = Gpu::export_dmabuf(*block)) >= 0 ? kSuccess : kOutOfMemory;
  });
}

Result cuMemcpyAsync(Address to, Address from, size_t size, Stream stream) {
  return in_context([&](Gpu& gpu) {
    if (!gpu.can_copy(pointer(to), pointer(from), size)) return kInvalidValue;
    if (!gpu.count_copy(pointer(to), pointer(from), size,
                        is_pinned(pointer(to)) || is_pinned(pointer(from))))
      return kOutOfMemory;
    stream_of(stream).copies.emplace_back(
        [=, &gpu] { gpu.copy(pointer(to), pointer(from), size); });
    return kSuccess;
  });
}

// A stream that waits for the default one could wait for a kernel that waits for a message.
Result cuStreamCreate(Stream* stream, unsigned flags) {
  return in_context([&](Gpu&) {
    static auto& streams = *new std::deque<OpaqueStream>;
    *stream = &streams.emplace_back();
    return flags == kNonBlockingStream ? kSuccess : kNotSupported;
  });
}

Result cuStreamSynchronize(Stream stream) {
  return in_context([&](Gpu&) {
    for (const auto& copy : std::exchange(stream_of(stream).copies, {})) copy();
    return kSuccess;
  });
}

Result cuIpcGetMemHandle(IpcHandle* handle, Address start) {
  return in_context([&](Gpu& gpu) {
    const Gpu::Block* block = gpu.find(pointer(start));
    if (block == nullptr || block->start != pointer(start) || block->is_managed)
      return kInvalidValue;
    const Gpu::Handle own = Gpu::handle_of(*block);
    *handle = {};
    std::memcpy(handle->bytes.data(), &own, sizeof own);
    return kSuccess;
  });
}

Result cuIpcOpenMemHandle_v2(Address* start, IpcHandle handle, unsigned flags) {
  return in_context([&](Gpu& gpu) {
    Gpu::Handle own{};
    std::memcpy(&own, handle.bytes.data(), sizeof own);
    const Gpu::Block* block = flags == kLazyPeerAccess ? gpu.import(own) : nullptr;
    if (block != nullptr) *start = address_of(block->start);
    return block != nullptr ? kSuccess : kInvalidHandle;
  });
}

Result cuIpcCloseMemHandle(Address start) {
  return in_context(
      [&](Gpu& gpu) { return gpu.release(pointer(start), true) ? kSuccess : kInvalidValue; });
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace weft::cuda
