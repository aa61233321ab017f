#include "prov/verbs/endpoint_base.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include "core/hints.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs {
namespace {

constexpr uint64_t kDirections = FI_TRANSMIT | FI_RECV;

void fill_defaults(fi_info& info, const fi_info& offer) noexcept {
  const size_t size = default_queue_size(info.ep_attr->type);
  if (info.caps == 0) info.caps = offer.caps & ~FI_RMA;
  if ((info.caps & kDirections) == 0 && (info.caps & (FI_MSG | FI_TAGGED)) != 0) {
    info.caps |= kDirections;
  }
  if (info.tx_attr->size == 0) info.tx_attr->size = std::min(size, offer.tx_attr->size);
  if (info.rx_attr->size == 0) info.rx_attr->size = std::min(size, offer.rx_attr->size);
  info.tx_attr->inject_size = offer.tx_attr->inject_size;
  info.tx_attr->iov_limit = offer.tx_attr->iov_limit;
  info.rx_attr->iov_limit = offer.rx_attr->iov_limit;
  info.ep_attr->max_msg_size = offer.ep_attr->max_msg_size;
}

}  // namespace

EndpointBase::EndpointBase(Domain& domain, const fi_info& info, fi_ops& common_ops, void* context)
    : Object(FI_CLASS_EP, common_ops, context), domain_(&domain), info_(copy_info(&info)) {
  clear_ops(*this);
  const char* device = domain.interface().device->name.c_str();
  const Info offer = make_offer(domain.interface(), info.ep_attr->type);
  const char* excess = offer ? find_excess(*offer, info) : "ep_attr->type";
  if (excess != nullptr)
    Log().fail(Status::kInvalid, "%s cannot meet the info's %s", device, excess);
  fill_defaults(*info_, *offer);
  tx_.flags = {.allowed = offer->tx_attr->op_flags | FI_REMOTE_CQ_DATA | FI_MORE,
               .defaults = info.tx_attr->op_flags};
  rx_.flags = {.allowed = offer->rx_attr->op_flags | FI_MORE, .defaults = info.rx_attr->op_flags};
}

void EndpointBase::require_disabled() const {
  if (enabled_) Log().fail(Status::kBadState, "the endpoint is already enabled");
}

void EndpointBase::bind_queue(struct fid* queue, uint64_t flags) {
  if (Cq* cq = object_cast<Cq>(queue)) return bind_cq(*cq, flags);
  Eq* eq = object_cast<Eq>(queue);
  if (eq == nullptr) Log().fail(Status::kInvalid, "this object cannot be bound to the endpoint");
  if (eq_) Log().fail(Status::kInvalid, "the endpoint already has an EQ");
  eq_ = Use(eq);
}

void EndpointBase::bind_cq(Cq& cq, uint64_t flags) {
  allow_flags(flags, kDirections | FI_SELECTIVE_COMPLETION);
  if (&cq.domain() != domain_.get())
    Log().fail(Status::kWrongDomain, "the CQ is of another domain");
  if ((flags & kDirections) == 0)
    Log().fail(Status::kBadFlags, "a CQ needs FI_TRANSMIT or FI_RECV");
  const bool tx = (flags & FI_TRANSMIT) != 0;
  const bool rx = (flags & FI_RECV) != 0;
  if ((tx && tx_.cq) || (rx && rx_.cq)) Log().fail(Status::kInvalid, "a CQ is already bound");
  for (Direction* direction : {tx ? &tx_ : nullptr, rx ? &rx_ : nullptr}) {
    if (direction == nullptr) continue;
    direction->cq = Use(&cq);
    direction->flags.forced = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
  }
}

void EndpointBase::require_cqs() const {
  if (!tx_.cq && (!rx_.cq || (info_->caps & (FI_SEND | FI_READ | FI_WRITE)) != 0)) {
    Log().fail(Status::kNoCq, "no CQ is bound for FI_TRANSMIT");
  }
  if (!rx_.cq && (info_->caps & FI_RECV) != 0)
    Log().fail(Status::kNoCq, "no CQ is bound for FI_RECV");
}

Status EndpointBase::control_flags(int command, void* argument) {
  return control_op_flags(command, argument, &tx_.flags, rx_.flags);
}

Status EndpointBase::refuse_transfer(const Direction& direction) const {
  if (!enabled_) return Log().refuse(Status::kBadState, "the endpoint is not enabled");
  if (!direction.cq) return Log().refuse(Status::kNoCq, "no CQ is bound for this direction");
  return Log().refuse(Status::kNotConnected, "the endpoint is not connected");
}

void clear_ops(fid_ep& endpoint) noexcept {
  endpoint.cm = &no_ops<fi_ops_cm>;
  endpoint.msg = &no_ops<fi_ops_msg>;
  endpoint.rma = &no_ops<fi_ops_rma>;
  endpoint.tagged = &no_ops<fi_ops_tagged>;
  endpoint.atomic = &no_ops<fi_ops_atomic>;
  endpoint.collective = &no_ops<fi_ops_collective>;
}

Status control_op_flags(int command, void* argument, OpFlags* tx, OpFlags& rx) {
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return Status::kNotImplemented;
  uint64_t& flags = required(static_cast<uint64_t*>(argument), "arg");
  const uint64_t direction = flags & kDirections;
  if (direction != FI_RECV && (direction != FI_TRANSMIT || tx == nullptr)) {
    return Log().refuse(Status::kInvalid, "name one direction: FI_TRANSMIT or FI_RECV");
  }
  OpFlags& chosen = direction == FI_RECV ? rx : *tx;
  if (command == FI_GETOPSFLAG) {
    flags = chosen.defaults;
  } else {
    allow_flags(flags & ~direction, chosen.allowed & ~(FI_REMOTE_CQ_DATA | FI_MORE));
    chosen.defaults = flags & ~direction;
  }
  return Status::kOk;
}

}  // namespace weft::verbs
