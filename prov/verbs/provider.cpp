// The plug-in's one exported symbol, and the calls that libfabric makes without a fid.

#include <algorithm>

#include "prov/verbs/fabric.hpp"
#include "prov/verbs/factories.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs {
namespace {

int getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info) {
  return bridge::contain<int>([&] {
    *info = find_offers(version, node, service, flags, hints).release();
    return *info != nullptr ? Status::kOk : Status::kNoData;
  });
}

int open_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  return bridge::contain<int>(
      [&] { open_object<Fabric>(fabric, required(attr, "attr"), fabric_ops, context); });
}

// libfabric skips a provider that declares less than an application asks for, and some ask for the
// library's own version. A later 2.x is served as 2.6: weft refuses the bits that it does not know,
// has the library allocate each fi_info, and pads its tables.
uint32_t declared_version() noexcept {
  return std::clamp<uint32_t>(fi_version(), FI_VERSION(2, 6), FI_VERSION(2, UINT16_MAX));
}

}  // namespace
}  // namespace weft::verbs

// The alias for ofi_rxm calls it too.
extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  if (weft::provider.getinfo != nullptr) return &weft::provider;
  weft::provider.fi_version = weft::verbs::declared_version();
  weft::provider.getinfo = weft::verbs::getinfo;
  weft::provider.fabric = weft::verbs::open_fabric;
  weft::provider.cleanup = [] { weft::provider.getinfo = nullptr; };
  weft::verbs::Settings::define();
  return &weft::provider;
}
