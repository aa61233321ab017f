#include "prov/verbs/domain.hpp"

#include "core/av.hpp"
#include "core/hints.hpp"
#include "prov/verbs/dgram/endpoint.hpp"
#include "prov/verbs/mr.hpp"
#include "prov/verbs/msg/endpoint.hpp"
#include "prov/verbs/offers.hpp"
#include "prov/verbs/rdm/endpoint.hpp"

namespace weft::verbs {
namespace {

constinit fi_ops_domain domain_ops = [] {
  auto ops = unsupported_ops<fi_ops_domain>();
  ops.av_open = op<&Domain::open_av>;
  ops.cq_open = op<&Domain::open_cq>;
  ops.endpoint = op<&Domain::open_endpoint>;
  ops.endpoint2 = op<&Domain::open_endpoint_with>;
  ops.scalable_ep = op<&Domain::open_scalable>;
  ops.cntr_open = op<&Domain::open_counter>;
  ops.query_atomic = op<&Domain::query_atomic>;
  ops.stx_ctx = op<&Domain::open_shared_tx>;
  ops.srx_ctx = op<&Domain::open_shared_rx>;
  return ops;
}();

std::vector<Protection> open_rails(const Device& device, const Settings& settings) {
  std::vector<Protection> rails;
  rails.emplace_back(device, settings);
  const bool wanted = !device.host_only && settings.shared_memory && settings.allows(kSoftName);
  const Device* soft = wanted ? Device::soft() : nullptr;
  if (soft != nullptr) rails.emplace_back(*soft, settings);
  return rails;
}

}  // namespace

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_DOMAIN, fid_ops<Domain>, context),
      fabric_(&fabric),
      settings_(Settings::read()),
      interface_(interface_for(info, settings_)),
      lock_kind_(settings_.lock_for(*info.domain_attr)),
      registers_locally_(weft::registers_locally(info)),
      uses_provider_keys_(weft::uses_provider_keys(info)),
      traffic_class_(info.domain_attr->tclass),
      endpoint_type_(info.ep_attr->type != FI_EP_UNSPEC ? info.ep_attr->type : FI_EP_RDM),
      has_device_atomics_(endpoint_type_ == FI_EP_MSG && (info.caps & FI_ATOMIC) != 0 &&
                          uses_provider_keys_ &&
                          interface_.device->limits.atomic_cap != IBV_ATOMIC_NONE),
      serves_rma_(!uses_provider_keys_ || (info.caps & FI_RMA_EVENT) != 0),
      rails_(open_rails(*interface_.device, settings_)),
      regions_(lock_kind_),
      engine_(rails_[0], lock_kind_) {
  ops = &domain_ops;
  mr = &mr_ops;
  if (!dscp_of(traffic_class_)) Log().fail(Status::kInvalid, "unknown tclass %#x", traffic_class_);
  if (info.domain_attr->data_progress == FI_PROGRESS_AUTO) thread_.emplace(engine_, roster_);
  constexpr std::array kLockNames{"no-op", "mutex", "spin"};
  Log().info("opened device %s%s at %s, with the %s lock", interface_.device->name.c_str(),
             rails_.size() > 1 ? " and soft0" : "", interface_.address.host_text().c_str(),
             kLockNames[static_cast<size_t>(lock_kind_)]);
}

void Domain::enroll(rdm::Engine& engine) {
  roster_.add(engine);
  if (thread_) thread_->wake();
}

void Domain::withdraw(rdm::Engine& engine) noexcept {
  roster_.remove(engine);
  if (thread_) thread_->wake();
}

void Domain::bind(struct fid* object, uint64_t flags) {
  allow_flags(flags, 0);
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr) Log().fail(Status::kInvalid, "only an EQ can be bound to a domain");
  if (eq_) Log().fail(Status::kInvalid, "the domain already has an EQ");
  port_watch_.emplace(fabric_->cm(), *interface_.device, *eq, fid);
  eq_ = Use(eq);
}

void Domain::open_av(fi_av_attr* attr, fid_av** av, void* context) {
  open_object<Av>(av, *this, interface_.address.family(), required(attr, "attr"), context);
}

void Domain::open_cq(fi_cq_attr* attr, fid_cq** cq, void* context) {
  open_object<Cq>(cq, *this, required(attr, "attr"), context);
}

void Domain::open_counter(fi_cntr_attr* attr, fid_cntr** counter, void* context) {
  open_object<Counter>(counter, *this, required(attr, "attr"), context);
}

void Domain::open_endpoint(fi_info* info, fid_ep** endpoint, void* context) {
  const fi_ep_type type = complete_info(info).ep_attr->type;
  if (type == FI_EP_RDM) return open_object<rdm::Endpoint>(endpoint, *this, *info, context);
  if (type == FI_EP_MSG) return open_object<msg::Endpoint>(endpoint, *this, *info, context);
  if (type == FI_EP_DGRAM) return open_object<dgram::Endpoint>(endpoint, *this, *info, context);
  Log().fail(Status::kInvalid, "unsupported endpoint type %d", static_cast<int>(type));
}

void Domain::open_endpoint_with(fi_info* info, fid_ep** endpoint, uint64_t flags, void* context) {
  allow_flags(flags, 0);
  open_endpoint(info, endpoint, context);
}

void Domain::open_scalable(fi_info* info, fid_ep** endpoint, void* context) {
  if (complete_info(info).ep_attr->type != FI_EP_RDM)
    Log().fail(Status::kNotImplemented, "only FI_EP_RDM is scalable");
  open_object<rdm::Scalable>(endpoint, *this, *info, context);
}

void Domain::open_shared_tx(fi_tx_attr* attr, fid_stx** shared, void* context) {
  open_object<SharedTx>(shared, *this, attr, context);
}

void Domain::open_shared_rx(fi_rx_attr* attr, fid_ep** shared, void* context) {
  const fi_rx_attr wanted = attr != nullptr ? *attr : fi_rx_attr{};
  switch (endpoint_type_) {
    case FI_EP_MSG: return open_object<msg::SharedRx>(shared, *this, wanted, context);
    case FI_EP_DGRAM: return open_object<dgram::SharedRx>(shared, *this, wanted, context);
    default: return open_object<rdm::SharedRx>(shared, *this, wanted, context);
  }
}

Status Domain::query_atomic(fi_datatype datatype, fi_op op, fi_atomic_attr* attr,
                            uint64_t flags) const {
  allow_flags(flags,
              FI_TAGGED | ((flags & FI_FETCH_ATOMIC) != 0 ? FI_FETCH_ATOMIC : FI_COMPARE_ATOMIC));
  const AtomicForm form = (flags & FI_FETCH_ATOMIC) != 0     ? AtomicForm::kFetch
                          : (flags & FI_COMPARE_ATOMIC) != 0 ? AtomicForm::kCompare
                                                             : AtomicForm::kPlain;
  size_t count = has_device_atomics_ ? device_atomic_limit(form, datatype, op) : 0;
  if (endpoint_type_ == FI_EP_RDM)
    count = served_atomic_limit(fabric_->api_version, form, datatype, op);
  if (count == 0 || (flags & FI_TAGGED) != 0) return Status::kNotSupported;
  if (attr != nullptr) *attr = {count, size_of(datatype)};
  return Status::kOk;
}

}  // namespace weft::verbs
