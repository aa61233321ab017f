#include "prov/verbs/factories.hpp"

#include "core/av.hpp"
#include "core/collective.hpp"
#include "prov/rdm/endpoint.hpp"
#include "prov/rdm/scalable.hpp"
#include "prov/verbs/dgram/endpoint.hpp"
#include "prov/verbs/mr.hpp"
#include "prov/verbs/msg/endpoint.hpp"
#include "prov/verbs/msg/passive_endpoint.hpp"
#include "prov/verbs/rdm_transport.hpp"

namespace weft::verbs {
namespace {

void open_av(Domain& domain, fi_av_attr* attr, fid_av** av, void* context) {
  open_object<Av>(av, domain, domain.interface().address.family(), required(attr, "attr"), context);
}

void open_cq(Domain& domain, fi_cq_attr* attr, fid_cq** cq, void* context) {
  open_object<Cq>(cq, domain, required(attr, "attr"), context);
}

void open_counter(Domain& domain, fi_cntr_attr* attr, fid_cntr** counter, void* context) {
  open_object<Counter>(counter, domain, required(attr, "attr"), context);
}

void open_endpoint(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
  const fi_ep_type type = complete_info(info).ep_attr->type;
  if (type == FI_EP_RDM)
    return open_object<rdm::Endpoint>(endpoint, domain, open_rdm_transport, *info, context);
  if (type == FI_EP_MSG) return open_object<msg::Endpoint>(endpoint, domain, *info, context);
  if (type == FI_EP_DGRAM) return open_object<dgram::Endpoint>(endpoint, domain, *info, context);
  Log().fail(Status::kInvalid, "unsupported endpoint type %d", static_cast<int>(type));
}

void open_endpoint_with_flags(Domain& domain, fi_info* info, fid_ep** endpoint, uint64_t flags,
                              void* context) {
  allow_flags(flags, 0);
  open_endpoint(domain, info, endpoint, context);
}

void open_scalable(Domain& domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (complete_info(info).ep_attr->type != FI_EP_RDM)
    Log().fail(Status::kNotImplemented, "only FI_EP_RDM is scalable");
  open_object<rdm::Scalable>(endpoint, domain, open_rdm_transport, *info, context);
}

void open_shared_tx(Domain& domain, fi_tx_attr* attr, fid_stx** shared, void* context) {
  open_object<SharedTx>(shared, domain, attr, context);
}

void open_shared_rx(Domain& domain, fi_rx_attr* attr, fid_ep** shared, void* context) {
  const fi_rx_attr wanted = attr != nullptr ? *attr : fi_rx_attr{};
  switch (domain.endpoint_type()) {
    case FI_EP_MSG: return open_object<msg::SharedRx>(shared, domain, wanted, context);
    case FI_EP_DGRAM: return open_object<dgram::SharedRx>(shared, domain, wanted, context);
    default: return open_object<rdm::SharedRx>(shared, domain, wanted, context);
  }
}

void query_collective(Domain& domain, fi_collective_op kind, fi_collective_attr* attr,
                      uint64_t flags) {
  if (domain.endpoint_type() != FI_EP_RDM || domain.device_memory() != nullptr)
    Log().fail(Status::kNotImplemented, "collectives need FI_EP_RDM, without FI_HMEM");
  describe_collective(domain.api_version(), kind, required(attr, "attr"), flags);
}

constinit Padded<fi_ops_domain> domain_ops = [] {
  auto ops = unsupported_ops<fi_ops_domain>();
  ops.av_open = op<&open_av>;
  ops.cq_open = op<&open_cq>;
  ops.endpoint = op<&open_endpoint>;
  ops.endpoint2 = op<&open_endpoint_with_flags>;
  ops.scalable_ep = op<&open_scalable>;
  ops.cntr_open = op<&open_counter>;
  ops.query_atomic = op<&Domain::query_atomic>;
  ops.query_collective = op<&query_collective>;
  ops.stx_ctx = op<&open_shared_tx>;
  ops.srx_ctx = op<&open_shared_rx>;
  return ops;
}();

void open_domain(Fabric& fabric, fi_info* info, fid_domain** domain, void* context) {
  open_object<Domain>(domain, fabric, complete_info(info), Settings::read(), context);
  (*domain)->ops = &domain_ops;
  (*domain)->mr = &mr_ops;
}

void open_passive_endpoint(Fabric& fabric, fi_info* info, fid_pep** endpoint, void* context) {
  open_object<msg::PassiveEndpoint>(endpoint, fabric, complete_info(info), context);
}

void open_eq(Fabric& fabric, fi_eq_attr* attr, fid_eq** eq, void* context) {
  open_object<Eq>(eq, fabric, required(attr, "attr"), context);
}

bool may_sleep_on(fid* object) {
  if (Cq* cq = object_cast<Cq>(object)) return cq->may_sleep();
  if (auto* counter = object_cast<Counter>(object)) return counter->may_sleep();
  if (Eq* eq = object_cast<Eq>(object)) return eq->empty();
  Log().fail(Status::kInvalid, "only a CQ, a counter or an EQ has a wait object");
}

Status try_wait(Fabric& /*fabric*/, fid** objects, int count) {
  for (fid* object : std::span(&required(objects, "fids"), std::max(count, 0))) {
    if (!may_sleep_on(object)) return Status::kAgain;
  }
  return Status::kOk;
}

}  // namespace

constinit fi_ops_fabric fabric_ops = [] {
  auto ops = unsupported_ops<fi_ops_fabric>();
  ops.domain = op<&open_domain>;
  ops.passive_ep = op<&open_passive_endpoint>;
  ops.eq_open = op<&open_eq>;
  ops.trywait = op<&try_wait>;
  return ops;
}();

}  // namespace weft::verbs
