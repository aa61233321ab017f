#include "prov/verbs/fabric.hpp"

#include "core/eq.hpp"
#include "prov/verbs/counter.hpp"
#include "prov/verbs/cq.hpp"
#include "prov/verbs/msg/passive_endpoint.hpp"
#include "util/per_process.hpp"

namespace weft::verbs {
namespace {

constinit fi_ops_fabric fabric_ops = [] {
  auto ops = unsupported_ops<fi_ops_fabric>();
  ops.domain = op<&Fabric::open_domain>;
  ops.passive_ep = op<&Fabric::open_passive_endpoint>;
  ops.eq_open = op<&Fabric::open_eq>;
  ops.trywait = op<&Fabric::try_wait>;
  return ops;
}();

bool may_sleep_on(fid* object) {
  if (Cq* cq = object_cast<Cq>(object)) return cq->may_sleep();
  if (auto* counter = object_cast<Counter>(object)) return counter->may_sleep();
  if (Eq* eq = object_cast<Eq>(object)) return eq->empty();
  Log().fail(Status::kInvalid, "only a CQ, a counter or an EQ has a wait object");
}

}  // namespace

Fabric::Fabric(const fi_fabric_attr& attr, void* context)
    : Object(FI_CLASS_FABRIC, fid_ops<Fabric>, context),
      cm_(per_process<CmService>()),
      requests_(*cm_) {
  ops = &fabric_ops;
  api_version = attr.api_version;
}

void Fabric::open_domain(fi_info* info, fid_domain** domain, void* context) {
  open_object<Domain>(domain, *this, complete_info(info), context);
}

void Fabric::open_passive_endpoint(fi_info* info, fid_pep** endpoint, void* context) {
  open_object<msg::PassiveEndpoint>(endpoint, *this, complete_info(info), context);
}

void Fabric::open_eq(fi_eq_attr* attr, fid_eq** eq, void* context) {
  open_object<Eq>(eq, *this, api_version, required(attr, "attr"), context);
}

Status Fabric::try_wait(struct fid** objects, int count) {
  for (struct fid* object : std::span(&required(objects, "fids"), std::max(count, 0))) {
    if (!may_sleep_on(object)) return Status::kAgain;
  }
  return Status::kOk;
}

}  // namespace weft::verbs
