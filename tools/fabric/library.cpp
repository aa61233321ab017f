#include "library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <stdexcept>

#include "../environment.hpp"

namespace weft::tools {
namespace {

void* libfabric(const char* file = kLibfabric) {
  static void* const handle = [file] {
    // The PSM libraries, which libfabric may link, otherwise catch SIGINT and SIGSEGV.
    set_variables({{"IPATH_NO_BACKTRACE", "1"}, {"HFI_NO_BACKTRACE", "1"}});
    void* opened = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
    if (opened == nullptr) throw std::runtime_error(dlerror());
    return opened;
  }();
  return handle;
}

template <class Function>
Function* entry_point(Function& /*declared*/, const char* name) {
  void* address = dlsym(libfabric(), name);
  if (address == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(address);
}

}  // namespace

std::string load_libfabric(const std::string& file) {
  link_map* library = nullptr;
  if (dlinfo(libfabric(file.c_str()), RTLD_DI_LINKMAP, &library) != 0)
    throw std::runtime_error(dlerror());
  return library->l_name;
}

}  // namespace weft::tools

// The rest of the API is inline, and goes through the objects that these return.
#define WEFT_FORWARD(name, ...) return weft::tools::entry_point(name, #name)(__VA_ARGS__)

uint32_t fi_version() { WEFT_FORWARD(fi_version); }

const char* fi_strerror(int error) { WEFT_FORWARD(fi_strerror, error); }

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** info) {
  WEFT_FORWARD(fi_getinfo, version, node, service, flags, hints, info);
}

fi_info* fi_dupinfo(const fi_info* info) { WEFT_FORWARD(fi_dupinfo, info); }

void fi_freeinfo(fi_info* info) { WEFT_FORWARD(fi_freeinfo, info); }

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  WEFT_FORWARD(fi_fabric, attr, fabric, context);
}

int fi_getparams(fi_param** parameters, int* count) {
  WEFT_FORWARD(fi_getparams, parameters, count);
}

void fi_freeparams(fi_param* parameters) { WEFT_FORWARD(fi_freeparams, parameters); }

char* fi_tostr(const void* data, fi_type type) { WEFT_FORWARD(fi_tostr, data, type); }

char* fi_tostr_r(char* buffer, size_t size, const void* data, fi_type type) {
  WEFT_FORWARD(fi_tostr_r, buffer, size, data, type);
}
