#include "prov/verbs/domain.hpp"

#include "core/av.hpp"
#include "core/hints.hpp"
#include "prov/verbs/cq.hpp"
#include "prov/verbs/mr.hpp"
#include "prov/verbs/msg/endpoint.hpp"
#include "prov/verbs/rdm/endpoint.hpp"

namespace weft::verbs {
namespace {

constinit fi_ops_domain domain_ops = [] {
  auto ops = unsupported_ops<fi_ops_domain>();
  ops.av_open = op<&Domain::open_av>;
  ops.cq_open = op<&Domain::open_cq>;
  ops.endpoint = op<&Domain::open_endpoint>;
  ops.srx_ctx = op<&Domain::open_shared_rx>;
  return ops;
}();

std::vector<Protection> open_rails(const Device& device, const Settings& settings) {
  std::vector<Protection> rails;
  rails.emplace_back(device);
  const Device* soft = !device.host_only && settings.allows(kSoftName) ? Device::soft() : nullptr;
  if (soft != nullptr) rails.emplace_back(*soft);
  return rails;
}

}  // namespace

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_DOMAIN, fid_ops<Domain>, context),
      fabric_(&fabric),
      settings_(Settings::read()),
      interface_(interface_for(info, settings_)),
      lock_kind_(settings_.lock_for(info.domain_attr->threading)),
      registers_locally_(weft::registers_locally(info)),
      uses_provider_keys_(weft::uses_provider_keys(info)),
      rails_(open_rails(*interface_.device, settings_)),
      msg_engine_(*interface_.device, lock_kind_) {
  ops = &domain_ops;
  mr = &mr_ops;
  if (info.domain_attr->data_progress == FI_PROGRESS_AUTO) {
    Log().fail(Status::kInvalid, "data progress can only be FI_PROGRESS_MANUAL");
  }
  constexpr std::array kLockNames{"no-op", "mutex", "spin"};
  Log().info("opened device %s%s at %s, with the %s lock", interface_.device->name.c_str(),
             rails_.size() > 1 ? " and soft0" : "", interface_.address.host_text().c_str(),
             kLockNames[static_cast<size_t>(lock_kind_)]);
}

void Domain::open_av(fi_av_attr* attr, fid_av** av, void* context) {
  open_object<Av>(av, *this, interface_.address.family(), required(attr, "attr"), context);
}

void Domain::open_cq(fi_cq_attr* attr, fid_cq** cq, void* context) {
  open_object<Cq>(cq, *this, required(attr, "attr"), context);
}

void Domain::open_endpoint(fi_info* info, fid_ep** endpoint, void* context) {
  const fi_ep_type type = complete_info(info).ep_attr->type;
  if (type == FI_EP_RDM) return open_object<rdm::Endpoint>(endpoint, *this, *info, context);
  if (type == FI_EP_MSG) return open_object<msg::Endpoint>(endpoint, *this, *info, context);
  Log().fail(Status::kInvalid, "unsupported endpoint type %d", static_cast<int>(type));
}

void Domain::open_shared_rx(fi_rx_attr* attr, fid_ep** shared, void* context) {
  open_object<msg::SharedRx>(shared, *this, attr != nullptr ? *attr : fi_rx_attr{}, context);
}

}  // namespace weft::verbs
