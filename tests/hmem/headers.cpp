// Holds weft's declarations of the vendors' libraries, which the stand-ins share, to the vendors'
// own headers. It is only compiled.

#include <cuda.h>
#include <hsa/hsa_ext_amd.h>

#include <string_view>
#include <type_traits>

#include "tests/hmem/rocr_application.hpp"
#include "weft/cuda_driver.hpp"

namespace weft {
namespace {

// Whether the two are passed alike, and what they point to is laid out alike.
template <class A, class B>
constexpr bool is_like();

template <class R, class... A, class S, class... B>
constexpr bool calls_alike(R (*)(A...), S (*)(B...)) {
  return is_like<R, S>() && (is_like<A, B>() && ...);
}

template <class T>
concept IsComplete = requires {
  sizeof(T);
};

template <class A, class B>
constexpr bool is_like() {
  if constexpr (std::is_function_v<A> || std::is_function_v<B>) {
    return calls_alike(static_cast<A*>(nullptr), static_cast<B*>(nullptr));
  } else if constexpr (std::is_pointer_v<A> || std::is_pointer_v<B>) {
    return std::is_pointer_v<A> && std::is_pointer_v<B> &&
           is_like<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (std::is_same_v<A, rocr::PointerInfo>) {
    return sizeof(A) <= sizeof(B);  // it says its own size
  } else if constexpr (IsComplete<A> && IsComplete<B>) {
    return sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B> &&
           std::is_const_v<A> == std::is_const_v<B>;
  } else {
    return IsComplete<A> == IsComplete<B> && std::is_void_v<A> == std::is_void_v<B>;
  }
}

}  // namespace

// If cuda.h renames a call, we must ask for the new name.
#define WEFT_TEXT(name) #name
#define WEFT_CHECK(name, parameters)                                    \
  static_assert(is_like<Result parameters, decltype(::name)>(), #name); \
  static_assert(std::string_view(#name) == WEFT_TEXT(name), #name);
#define WEFT_SAME(ours, theirs) static_assert(unsigned{ours} == unsigned{theirs})

namespace cuda {

WEFT_CUDA_CALLS(WEFT_CHECK)
WEFT_SAME(kSuccess, CUDA_SUCCESS);
WEFT_SAME(kInvalidValue, CUDA_ERROR_INVALID_VALUE);
WEFT_SAME(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
WEFT_SAME(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
WEFT_SAME(kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
WEFT_SAME(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
WEFT_SAME(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE);
WEFT_SAME(kNotFound, CUDA_ERROR_NOT_FOUND);
WEFT_SAME(kNotSupported, CUDA_ERROR_NOT_SUPPORTED);
WEFT_SAME(kMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
WEFT_SAME(kSyncMemops, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
WEFT_SAME(kBufferId, CU_POINTER_ATTRIBUTE_BUFFER_ID);
WEFT_SAME(kIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
WEFT_SAME(kDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
WEFT_SAME(kRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
WEFT_SAME(kRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
WEFT_SAME(kDeviceMemory, CU_MEMORYTYPE_DEVICE);
WEFT_SAME(kDmabufSupported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
WEFT_SAME(kDmabufHandle, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
WEFT_SAME(kContextSyncsMemops, CU_CTX_SYNC_MEMOPS);
WEFT_SAME(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
WEFT_SAME(kPortableHostMemory, CU_MEMHOSTREGISTER_PORTABLE);
WEFT_SAME(kLazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

}  // namespace cuda

namespace rocr {

WEFT_ROCR_CALLS(WEFT_CHECK)
WEFT_ROCR_APPLICATION_CALLS(WEFT_CHECK)
WEFT_SAME(kSuccess, HSA_STATUS_SUCCESS);
WEFT_SAME(kFailure, HSA_STATUS_ERROR);
WEFT_SAME(kInvalidArgument, HSA_STATUS_ERROR_INVALID_ARGUMENT);
WEFT_SAME(kOutOfResources, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
WEFT_SAME(kNotInitialized, HSA_STATUS_ERROR_NOT_INITIALIZED);
WEFT_SAME(kUnknown, HSA_EXT_POINTER_TYPE_UNKNOWN);
WEFT_SAME(kAllocated, HSA_EXT_POINTER_TYPE_HSA);
WEFT_SAME(kLocked, HSA_EXT_POINTER_TYPE_LOCKED);
WEFT_SAME(kImported, HSA_EXT_POINTER_TYPE_IPC);
WEFT_SAME(kAgentType, HSA_AGENT_INFO_DEVICE);
WEFT_SAME(kAgentPciId, HSA_AMD_AGENT_INFO_BDFID);
WEFT_SAME(kAgentPciDomain, HSA_AMD_AGENT_INFO_DOMAIN);
WEFT_SAME(kGpu, HSA_DEVICE_TYPE_GPU);
WEFT_SAME(offsetof(PointerInfo, type), offsetof(hsa_amd_pointer_info_t, type));
WEFT_SAME(offsetof(PointerInfo, start), offsetof(hsa_amd_pointer_info_t, agentBaseAddress));
WEFT_SAME(offsetof(PointerInfo, length), offsetof(hsa_amd_pointer_info_t, sizeInBytes));
WEFT_SAME(offsetof(PointerInfo, owner), offsetof(hsa_amd_pointer_info_t, agentOwner));

}  // namespace rocr
}  // namespace weft
