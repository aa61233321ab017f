#include "core/domain_base.hpp"

#include "core/hints.hpp"

namespace weft {

DomainBase::DomainBase(const fi_info& info, uint32_t api_version, LockKind lock, fi_ops& common_ops,
                       void* context)
    : Object(FI_CLASS_DOMAIN, common_ops, context),
      api_version_(api_version),
      lock_kind_(lock),
      traffic_class_(info.domain_attr->tclass),
      endpoint_type_(info.ep_attr->type != FI_EP_UNSPEC ? info.ep_attr->type : FI_EP_RDM),
      regions_(lock) {
  if (!dscp_of(traffic_class_)) Log().fail(Status::kInvalid, "unknown tclass %#x", traffic_class_);
  if (info.domain_attr->data_progress == FI_PROGRESS_AUTO) thread_.emplace(sources_);
}

void DomainBase::add_source(ProgressSource& source) {
  sources_.add(source);
  if (thread_) thread_->wake();
}

void DomainBase::remove_source(ProgressSource& source) noexcept {
  sources_.remove(source);
  if (thread_) thread_->wake();
}

}  // namespace weft
