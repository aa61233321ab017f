// A second plug-in, which gives weft's RDM endpoints to a program that will take only
// verbs;ofi_rxm. libfabric treats it as a utility provider, and so puts its name after the one that
// it reports.

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <strings.h>

#include <cstring>

#include "weft/fi_ext_weft.h"

namespace {

// Of two providers with one name, libfabric keeps the higher version.
constinit fi_provider alias{.version = FI_VERSION(INT16_MAX, 0), .name = "ofi_rxm"};
constinit fi_provider* weft = nullptr;

bool names_rxm(const fi_info* hints) noexcept {
  const char* name =
      hints != nullptr && hints->fabric_attr != nullptr ? hints->fabric_attr->prov_name : nullptr;
  return name != nullptr &&
         (strcasecmp(name, "verbs;ofi_rxm") == 0 || strcasecmp(name, "verbs") == 0);
}

// It answers only to its name, so that an MPI in the same process still finds weft itself.
int getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info) {
  if (!names_rxm(hints)) return -FI_ENODATA;
  fi_ep_attr endpoint = hints->ep_attr != nullptr ? *hints->ep_attr : fi_ep_attr{};
  if (endpoint.type == FI_EP_UNSPEC) endpoint.type = FI_EP_RDM;
  if (endpoint.type != FI_EP_RDM) return -FI_ENODATA;
  if (endpoint.protocol == FI_PROTO_RXM) endpoint.protocol = FI_PROTO_WEFT_RDM;
  fi_info asked = *hints;
  asked.ep_attr = &endpoint;
  if (const int result = weft->getinfo(version, node, service, flags, &asked, info); result != 0)
    return result;
  for (fi_info* offer = *info; offer != nullptr; offer = offer->next) {
    offer->ep_attr->protocol = FI_PROTO_RXM;
    offer->fabric_attr->prov_name = strdup("verbs");
    if (offer->fabric_attr->prov_name == nullptr) return fi_freeinfo(*info), -FI_ENOMEM;
  }
  return 0;
}

int open_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  FI_WARN(weft, FI_LOG_CORE, "verbs;ofi_rxm is weft in this process, and reaches only weft\n");
  return weft->fabric(attr, fabric, context);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  void* library = dlopen("$ORIGIN/../libweft-fi.so", RTLD_NOW);
  void* entry = library != nullptr ? dlsym(library, "fi_prov_ini") : nullptr;
  if (entry == nullptr) {
    FI_WARN(&alias, FI_LOG_CORE, "weft cannot stand in for ofi_rxm: %s\n", dlerror());
    return nullptr;
  }
  weft = reinterpret_cast<fi_provider* (*)()>(entry)();
  alias.fi_version = weft->fi_version;
  alias.getinfo = getinfo;
  alias.fabric = open_fabric;
  alias.cleanup = [] {};
  return &alias;
}
