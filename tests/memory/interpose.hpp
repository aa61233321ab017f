#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstring>

// For a program that defines some of libibverbs' and librdmacm's functions itself.
namespace weft::memory_test {

// softverbs-run's soft0, under a name that weft takes for a NIC.
inline constexpr const char* kStandIn = "standin0";

template <class Function>
Function* next_definition(const char* name, const char* version) {
  return reinterpret_cast<Function*>(dlvsym(RTLD_NEXT, name, version));
}

// Takes what rdma_get_devices() has returned.
inline ibv_context** pose_as_nic(ibv_context** list) {
  if (list != nullptr && *list != nullptr && std::strcmp((*list)->device->name, "soft0") == 0) {
    std::strncpy((*list)->device->name, kStandIn, IBV_SYSFS_NAME_MAX);
  }
  return list;
}

}  // namespace weft::memory_test
