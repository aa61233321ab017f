// Open MPI asks for FI_LOCAL_COMM and FI_REMOTE_COMM, so it never selects shm. Preloading this
// drops those hints, which lets scripts/compare run MPI over shm. No transfer passes through here.
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

// Open MPI loads libfabric with a plug-in, where RTLD_NEXT may not find it.
extern "C" int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
                          const fi_info* hints, fi_info** info) {
  void* library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return -FI_ENOSYS;
  const auto query = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(library, "fi_getinfo"));
  dlclose(library);
  if (hints == nullptr) return query(version, node, service, flags, hints, info);
  fi_info local = *hints;
  local.caps &= ~(FI_LOCAL_COMM | FI_REMOTE_COMM);
  return query(version, node, service, flags, &local, info);
}
