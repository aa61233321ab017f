#include "prov/rdm/scalable.hpp"

#include <rdma/fi_cm.h>

#include "core/options.hpp"
#include "prov/rdm/endpoint.hpp"

namespace weft::rdm {
namespace {

constinit Padded<fi_ops_ep> scalable_ops = [] {
  auto ops = ep_ops_of<Scalable>();
  ops.tx_ctx = op<&Scalable::open_tx>;
  ops.rx_ctx = op<&Scalable::open_rx>;
  return ops;
}();

Info scalable_info(const DomainBase& domain, const fi_info& info) {
  Info settled = settle_info(domain, info, domain.offer(FI_EP_RDM).get());
  if ((settled->caps & FI_COLLECTIVE) != 0)
    Log().fail(Status::kNotImplemented, "a scalable endpoint has no collectives");
  for (size_t* count : {&settled->ep_attr->tx_ctx_cnt, &settled->ep_attr->rx_ctx_cnt}) {
    if (*count == FI_SHARED_CONTEXT)
      Log().fail(Status::kNotImplemented, "a scalable endpoint cannot use shared contexts");
    *count = std::max<size_t>(*count, 1);
  }
  return settled;
}

}  // namespace

Scalable::Scalable(DomainBase& domain, OpenTransport open_transport, const fi_info& info,
                   void* context)
    : Object(FI_CLASS_SEP, fid_ops<Scalable>, context),
      domain_(&domain),
      info_(scalable_info(domain, info)),
      group_(domain, open_transport, *info_,
             std::max(info_->ep_attr->tx_ctx_cnt, info_->ep_attr->rx_ctx_cnt)) {
  clear_ops(*this);
  ops = &scalable_ops;
  cm = &name_ops<Scalable>;
}

void Scalable::bind(struct fid* object, uint64_t /*flags*/) {
  if (Av* av = object_cast<Av>(object)) return group_.bind_av(*av);
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr || eq_)
    Log().fail(Status::kInvalid, "a scalable endpoint takes one AV and one EQ");
  eq_ = Use(eq);
}

Status Scalable::control(int command, void* /*argument*/) {
  if (command != FI_ENABLE) return Status::kNotImplemented;
  group_.start();
  return Status::kOk;
}

Status Scalable::get_option(int level, int name, void* value, size_t* size) {
  if (group_.device_options().has(level, name))
    return group_.device_options().get(name, value, size);
  if (is_shared_memory_permitted(level, name))
    return put_option<bool>(group_.permits_shared_memory(), value, size);
  if (!is_min_multi_recv(level, name)) return Status::kNoOption;
  return put_option<size_t>(group_.worker(0).receiver().matcher().min_multi_receive, value, size);
}

Status Scalable::set_option(int level, int name, const void* value, size_t size) {
  if (group_.device_options().has(level, name)) return group_.set_device_option(name, value, size);
  if (is_shared_memory_permitted(level, name))
    return group_.permit_shared_memory(take_option<bool>(value, size));
  if (!is_min_multi_recv(level, name)) return Status::kNoOption;
  for (size_t i = 0; i < group_.size(); ++i)
    group_.worker(i).receiver().matcher().min_multi_receive = take_option<size_t>(value, size);
  return Status::kOk;
}

void Scalable::open_tx(int number, fi_tx_attr* attr, fid_ep** opened, void* context) {
  fi_info info = *info_;
  if (attr != nullptr) info.tx_attr = attr;
  const fi_tx_attr& granted = *open(FI_CLASS_TX_CTX, number, info, opened, context).tx_attr;
  if (attr != nullptr) *attr = granted;
}

void Scalable::open_rx(int number, fi_rx_attr* attr, fid_ep** opened, void* context) {
  fi_info info = *info_;
  if (attr != nullptr) info.rx_attr = attr;
  const fi_rx_attr& granted = *open(FI_CLASS_RX_CTX, number, info, opened, context).rx_attr;
  if (attr != nullptr) *attr = granted;
}

const fi_info& Scalable::open(size_t fclass, int number, const fi_info& info, fid_ep** opened,
                              void* context) {
  const bool tx = fclass == FI_CLASS_TX_CTX;
  const size_t count = tx ? info.ep_attr->tx_ctx_cnt : info.ep_attr->rx_ctx_cnt;
  if (static_cast<size_t>(number) >= count)
    Log().fail(Status::kInvalid, "index %d is not that of one of the %zu contexts", number, count);
  open_object<Endpoint>(opened, *this, group_, fclass, number, info, context);
  return static_cast<Endpoint*>(*opened)->info();
}

}  // namespace weft::rdm
