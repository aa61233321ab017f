// The calls of ROCr that an application makes, and weft does not.
#pragma once

#include "core/hmem/rocr_driver.hpp"

namespace weft::rocr {

struct Pool {
  uint64_t handle;
};

#define WEFT_ROCR_APPLICATION_CALLS(X)                                                    \
  X(hsa_init, ())                                                                         \
  X(hsa_amd_memory_pool_allocate, (Pool pool, size_t size, uint32_t flags, void** start)) \
  X(hsa_amd_memory_pool_free, (void* start))

}  // namespace weft::rocr
