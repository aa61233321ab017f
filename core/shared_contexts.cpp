#include "core/shared_contexts.hpp"

#include "core/hints.hpp"
#include "core/options.hpp"

namespace weft {
namespace {

Info checked_offer(const DomainBase& domain, fi_tx_attr* tx, const fi_rx_attr* rx) {
  Info offer = domain.offer(domain.endpoint_type());
  const fi_info wanted{.tx_attr = tx, .rx_attr = const_cast<fi_rx_attr*>(rx)};
  if (const char* excess = offer ? find_excess(*offer, wanted) : "endpoint type") {
    Log().fail(Status::kInvalid, "a shared context of this domain cannot meet the %s", excess);
  }
  return offer;
}

}  // namespace

SharedTx::SharedTx(DomainBase& domain, fi_tx_attr* attr, void* context)
    : Object(FI_CLASS_STX_CTX, fid_ops<SharedTx>, context), domain_(&domain) {
  ops = &ep_ops<SharedTx>;
  checked_offer(domain, attr, nullptr);
}

SharedRxBase::SharedRxBase(DomainBase& domain, const fi_rx_attr& attr, fi_ops& common_ops,
                           void* context)
    : Object(FI_CLASS_SRX_CTX, common_ops, context),
      domain_(&domain),
      progress_(domain.shared_progress()),
      flags_{.allowed = checked_offer(domain, nullptr, &attr)->rx_attr->op_flags | FI_MORE,
             .defaults = attr.op_flags} {
  clear_ops(*this);
}

Status SharedRxBase::control_flags(int command, void* argument) {
  return command == FI_ENABLE ? Status::kOk : control_op_flags(command, argument, nullptr, flags_);
}

}  // namespace weft
