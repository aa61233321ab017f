#include "prov/verbs/fabric.hpp"

#include "util/per_process.hpp"

namespace weft::verbs {

Fabric::Fabric(const fi_fabric_attr& attr, fi_ops_fabric& table, void* context)
    : Object(FI_CLASS_FABRIC, fid_ops<Fabric>, context),
      cm_(per_process<CmService>()),
      requests_(*cm_) {
  ops = &table;
  api_version = attr.api_version;
}

}  // namespace weft::verbs
