// The operation tables of an RDM endpoint and of its aliases.

#include "core/alias.hpp"
#include "core/collective_ops.hpp"
#include "prov/rdm/endpoint.hpp"

namespace weft::rdm {
namespace {

template <uint64_t Directions>
void install_messages(Endpoint& endpoint) noexcept {
  endpoint.msg = transfer_ops_for<fi_ops_msg, Endpoint, Directions>(endpoint.device_memory());
  endpoint.tagged = transfer_ops_for<fi_ops_tagged, Endpoint, Directions>(endpoint.device_memory());
}

constinit fi_ops_cm joining_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&Endpoint::set_name>;
  ops.getname = op<&Endpoint::get_name>;
  ops.join = op<&Endpoint::join>;
  return ops;
}();

}  // namespace

void Endpoint::install_ops() noexcept {
  ops = &ep_ops<Endpoint>;
  cm = &name_ops<Endpoint>;
  if (!sends()) return install_messages<FI_RECV>(*this);
  receives() ? install_messages<FI_SEND | FI_RECV>(*this) : install_messages<FI_SEND>(*this);
  if ((info_->caps & FI_RMA) != 0) rma = &rma_ops<Endpoint>;
  if ((info_->caps & FI_ATOMIC) != 0) atomic = &atomic_ops<Endpoint>;
  if ((info_->caps & FI_COLLECTIVE) != 0) cm = &joining_ops, collective = &collective_ops<Endpoint>;
}

Status Endpoint::open_alias(void* argument) {
  if (parent_) return Log().refuse(Status::kNotImplemented, "a context cannot have an alias");
  return Alias<Endpoint>::open(*this, tx_.flags, rx_.flags, argument);
}

}  // namespace weft::rdm
