// What this tree uses of NVIDIA's driver API, which it loads with dlopen. It is not installed.
// tests/hmem/headers.cpp holds it to cuda.h.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstddef>

namespace weft::cuda {

using Result = unsigned;
using Address = unsigned long long;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
struct IpcHandle {
  std::array<char, 64> bytes;
};

enum : Result {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotSupported = 801,
};

// Attributes of a pointer.
enum : unsigned {
  kMemoryType = 2,
  kSyncMemops = 6,
  kBufferId = 7,
  kIsManaged = 8,
  kDeviceOrdinal = 9,
  kRangeStart = 11,
  kRangeSize = 12,
};

inline constexpr unsigned kDeviceMemory = 2;       // a memory type
inline constexpr unsigned kDmabufSupported = 124;  // an attribute of a device
inline constexpr unsigned kDmabufHandle = 1;
inline constexpr unsigned kContextSyncsMemops = 0x80;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kPortableHostMemory = 1;
inline constexpr unsigned kLazyPeerAccess = 1;

// Each call's name in the library, which is not always that in cuda.h, and its parameters.
#define WEFT_CUDA_CALLS(X)                                                                     \
  X(cuInit, (unsigned flags))                                                                  \
  X(cuGetErrorName, (Result error, const char** name))                                         \
  X(cuDeviceGetAttribute, (int* value, unsigned attribute, int device))                        \
  X(cuDeviceGetPCIBusId, (char* text, int size, int device))                                   \
  X(cuDevicePrimaryCtxRetain, (Context * context, int device))                                 \
  X(cuCtxPushCurrent_v2, (Context context))                                                    \
  X(cuCtxPopCurrent_v2, (Context * context))                                                   \
  X(cuCtxGetDevice, (int* device))                                                             \
  X(cuCtxGetFlags, (unsigned* flags))                                                          \
  X(cuCtxSetFlags, (unsigned flags))                                                           \
  X(cuPointerGetAttributes, (unsigned count, unsigned* attributes, void** values, Address of)) \
  X(cuPointerSetAttribute, (const void* value, unsigned attribute, Address of))                \
  X(cuMemAlloc_v2, (Address * address, size_t size))                                           \
  X(cuMemAllocManaged, (Address * address, size_t size, unsigned flags))                       \
  X(cuMemFree_v2, (Address address))                                                           \
  X(cuMemHostRegister_v2, (void* memory, size_t size, unsigned flags))                         \
  X(cuMemHostUnregister, (void* memory))                                                       \
  X(cuMemGetHandleForAddressRange,                                                             \
    (void* handle, Address start, size_t size, unsigned type, unsigned long long flags))       \
  X(cuMemcpyAsync, (Address to, Address from, size_t size, Stream stream))                     \
  X(cuStreamCreate, (Stream * stream, unsigned flags))                                         \
  X(cuStreamSynchronize, (Stream stream))                                                      \
  X(cuIpcGetMemHandle, (IpcHandle * handle, Address start))                                    \
  X(cuIpcOpenMemHandle_v2, (Address * start, IpcHandle handle, unsigned flags))                \
  X(cuIpcCloseMemHandle, (Address start))

// A call that an older driver lacks answers kNotFound.
struct Driver {
  // False if the library cannot be loaded, and dlerror() then says why. It is never unloaded.
  bool load(int mode = 0) noexcept {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | mode);
    if (library == nullptr) return false;
#define WEFT_LOOK_UP(name, parameters) \
  if (void* call = dlsym(library, #name)) (name) = reinterpret_cast<decltype(name)>(call);
    WEFT_CUDA_CALLS(WEFT_LOOK_UP)
#undef WEFT_LOOK_UP
    return true;
  }

  const char* describe(Result error) const noexcept {
    const char* name = nullptr;
    return cuGetErrorName(error, &name) == kSuccess ? name : "an unknown error";
  }

  // NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define WEFT_DECLARE(name, parameters) \
  Result(*name) parameters = [](auto...) -> Result { return kNotFound; };
  WEFT_CUDA_CALLS(WEFT_DECLARE)
#undef WEFT_DECLARE
  // NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
};

inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

// Makes a context the calling thread's for as long as it lasts.
class Current {
 public:
  Current(const Driver& driver, Context context) noexcept
      : driver_(driver), pushed_(driver.cuCtxPushCurrent_v2(context) == kSuccess) {}
  Current(const Current&) = delete;
  ~Current() {
    if (Context popped = nullptr; pushed_) driver_.cuCtxPopCurrent_v2(&popped);
  }

 private:
  const Driver& driver_;
  bool pushed_;
};

}  // namespace weft::cuda
