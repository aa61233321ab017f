// What weft uses of AMD's ROCr runtime, which it loads with dlopen. tests/hmem/headers.cpp holds it
// to hsa.h and hsa_ext_amd.h.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::rocr {

using Result = unsigned;
struct Agent {
  uint64_t handle;
};
struct IpcHandle {
  std::array<uint32_t, 8> words;
};
struct PointerInfo {
  uint32_t size = sizeof(PointerInfo);
  unsigned type;
  void* start;
  void* host_start;
  size_t length;
  void* user;
  Agent owner;
};
using OnFree = void (*)(void* address, void* user);

enum : Result {
  kSuccess = 0,
  kFailure = 0x1000,
  kInvalidArgument = 0x1001,
  kOutOfResources = 0x1008,
  kNotInitialized = 0x100B,
};

// Types of a pointer.
enum : unsigned { kUnknown = 0, kAllocated = 1, kLocked = 2, kImported = 4 };
// Attributes of an agent.
enum : unsigned { kAgentType = 17, kAgentPciId = 0xA006, kAgentPciDomain = 0xA00F };
inline constexpr unsigned kGpu = 1;  // a type of agent

#define WEFT_ROCR_CALLS(X)                                                                       \
  X(hsa_status_string, (Result status, const char** text))                                       \
  X(hsa_agent_get_info, (Agent agent, unsigned attribute, void* value))                          \
  X(hsa_memory_copy, (void* to, const void* from, size_t size))                                  \
  X(hsa_amd_pointer_info, (const void* of, PointerInfo* info, void* (*allocate)(size_t),         \
                           uint32_t* agent_count, Agent** agents))                               \
  X(hsa_amd_register_deallocation_callback, (void* start, OnFree callback, void* user))          \
  X(hsa_amd_portable_export_dmabuf, (const void* start, size_t size, int* fd, uint64_t* offset)) \
  X(hsa_amd_ipc_memory_create, (void* start, size_t size, IpcHandle* handle))                    \
  X(hsa_amd_ipc_memory_attach, (const IpcHandle* handle, size_t size, uint32_t agent_count,      \
                                const Agent* agents, void** start))                              \
  X(hsa_amd_ipc_memory_detach, (void* start))

// A call that an older runtime lacks answers kFailure.
struct Driver {
  // False if the library cannot be loaded. It is never unloaded.
  bool load() noexcept {
    void* library = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
    if (library == nullptr) return false;
#define WEFT_LOOK_UP(name, parameters) \
  if (void* call = dlsym(library, #name)) (name) = reinterpret_cast<decltype(name)>(call);
    WEFT_ROCR_CALLS(WEFT_LOOK_UP)
#undef WEFT_LOOK_UP
    return true;
  }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_DECLARE(name, parameters) \
  Result(*name) parameters = [](auto...) -> Result { return kFailure; };
  WEFT_ROCR_CALLS(WEFT_DECLARE)
#undef WEFT_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)
};

}  // namespace weft::rocr
