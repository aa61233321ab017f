// The plug-in's one exported symbol, and the calls that libfabric makes without a fid.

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

}  // namespace
}  // namespace weft::verbs

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  weft::provider.getinfo = weft::verbs::getinfo;
  weft::provider.fabric = weft::verbs::open_fabric;
  weft::provider.cleanup = [] {};
  weft::verbs::Settings::define();
  return &weft::provider;
}
