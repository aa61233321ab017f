#include "prov/verbs/domain.hpp"

#include "core/job_report.hpp"
#include "prov/verbs/offers.hpp"
#include "prov/verbs/port_watch.hpp"

namespace weft::verbs {
Domain::Domain(Fabric& fabric, const fi_info& info, Settings settings, void* context)
    : DomainBase(info, fabric.api_version, settings.lock_for(*info.domain_attr), fid_ops<Domain>,
                 context),
      fabric_(&fabric),
      settings_(std::move(settings)),
      interface_(interface_for(info, settings_)),
      registers_locally_(weft::registers_locally(info) ||
                         (endpoint_type() == FI_EP_MSG && (info.caps & FI_HMEM) != 0)),
      uses_provider_keys_(weft::uses_provider_keys(info)),
      has_device_atomics_(endpoint_type() == FI_EP_MSG && (info.caps & FI_ATOMIC) != 0 &&
                          uses_provider_keys_ &&
                          interface_.device->limits.atomic_cap != IBV_ATOMIC_NONE),
      serves_rma_(!uses_provider_keys_ || (info.caps & FI_RMA_EVENT) != 0),
      relays_cq_data_(endpoint_type() == FI_EP_MSG && (info.caps & FI_RMA) != 0 &&
                      info.domain_attr->cq_data_size != 0 &&
                      ((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) == 0),
      protection_(*interface_.device, settings_),
      ports_(endpoint_type() == FI_EP_RDM ? choose_ports(interface_, settings_)
                                          : std::vector{ChosenPort{interface_}}),
      engine_(protection_, lock_kind()) {
  constexpr std::array kLockNames{"no-op", "mutex", "spin"};
  Log().info("opened device %s at %s, with the %s lock", name().c_str(),
             interface_.address.host_text().c_str(), kLockNames[static_cast<size_t>(lock_kind())]);
  if (endpoint_type() == FI_EP_RDM && (info.caps & FI_RMA) != 0 && !uses_provider_keys_) {
    job_report::add_slow_path(
        "the program's hints have the target's CPU serve RMA: for real RDMA, accept "
        "FI_MR_VIRT_ADDR, FI_MR_ALLOCATED and FI_MR_PROV_KEY, and do without FI_RMA_EVENT");
  }
  if (endpoint_type() == FI_EP_RDM && settings_.uses_shared_memory() && !serves_rma_)
    shared_keys_.emplace();
  for (auto other = ports_.begin() + 1; other != ports_.end();) {
    const auto open = [&] { other_protections_.emplace_back(*other->interface.device, settings_); };
    other = attempt(open) == Status::kOk ? other + 1 : ports_.erase(other);
  }
  if (ports_.size() > 1 && !serves_rma_) region_keys_.emplace();
  if ((info.caps & FI_HMEM) != 0) open_device_memory(info);
  add_source(engine_);
}

// Where soft0 only stands beside shared memory, its copies would be the CPU's.
void Domain::open_device_memory(const fi_info& info) {
  if (!can_use_device_memory(interface_, api_version()))
    Log().fail(Status::kNotSupported, "FI_HMEM needs libcuda.so.1 or libhsa-runtime64.so.1");
  // Since API 1.20, a descriptor may be all that tells of a dmabuf.
  using enum DeviceMemory::Descriptors;
  const bool are_valid = weft::registers_locally(info) || api_version() >= FI_VERSION(1, 20);
  device_memory_ =
      std::make_unique<DeviceMemory>((info.domain_attr->mr_mode & FI_MR_HMEM) != 0 ? kNeeded
                                     : are_valid                                   ? kOptional
                                                                                   : kIgnored,
                                     !interface_.is_fallback() || !settings_.uses_shared_memory(),
                                     std::chrono::seconds(settings_.peer_timeout));
  for (size_t i = 0; i < ports_.size(); ++i)
    device_memory_->add_port(ports_[i].interface, protection(i));
}

msg::Relay& Domain::open_relay() {
  const std::lock_guard guard(relay_mutex_);
  if (!relay_) {
    relay_ = std::make_unique<msg::Relay>(*fabric_, make_offer(interface_, FI_EP_RDM, false),
                                          engine_, relay_gate_, device_memory_.get());
  }
  return *relay_;
}

Info Domain::offer(fi_ep_type type) const {
  return make_offer(interface_, type, device_memory_ != nullptr);
}

std::unique_ptr<Attachment> Domain::watch_port(Eq& eq, struct fid& about) {
  std::vector<const Device*> devices;
  for (const ChosenPort& port : ports_) {
    if (port.role != Role::kReach) devices.push_back(port.interface.device);
  }
  return std::make_unique<PortWatch>(fabric_->cm(), devices, eq, about);
}

void Domain::bind(struct fid* object, uint64_t flags) {
  allow_flags(flags, 0);
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr) Log().fail(Status::kInvalid, "only an EQ can be bound to a domain");
  if (eq_) Log().fail(Status::kInvalid, "the domain already has an EQ");
  port_watch_ = watch_port(*eq, fid);
  eq_ = Use(eq);
}

Status Domain::query_atomic(fi_datatype datatype, fi_op op, fi_atomic_attr* attr,
                            uint64_t flags) const {
  allow_flags(flags,
              FI_TAGGED | ((flags & FI_FETCH_ATOMIC) != 0 ? FI_FETCH_ATOMIC : FI_COMPARE_ATOMIC));
  const AtomicForm form = (flags & FI_FETCH_ATOMIC) != 0     ? AtomicForm::kFetch
                          : (flags & FI_COMPARE_ATOMIC) != 0 ? AtomicForm::kCompare
                                                             : AtomicForm::kPlain;
  size_t count = has_device_atomics_ ? device_atomic_limit(form, datatype, op) : 0;
  if (endpoint_type() == FI_EP_RDM) count = served_atomic_limit(api_version(), form, datatype, op);
  if (count == 0 || (flags & FI_TAGGED) != 0) return Status::kNotSupported;
  if (attr != nullptr) *attr = {count, size_of(datatype)};
  return Status::kOk;
}

}  // namespace weft::verbs
