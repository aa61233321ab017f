#include "prov/verbs/msg/shared_rx.hpp"

#include "core/device_ops.hpp"
#include "core/options.hpp"
#include "prov/verbs/msg/device_transfer.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs::msg {
namespace {

// The SRQ may fill at most half of a device CQ, because that CQ also takes an endpoint's sends.
// Broadcom's driver refuses the size that it reports.
size_t depth_for(const Device& device, const fi_rx_attr& attr) {
  const size_t limit = std::min(device.limits.max_srq_wr - 1, device.limits.max_cqe / 2);
  if (device.limits.max_srq == 0) {
    Log().fail(Status::kNotImplemented, "%s has no shared receive queues", device.name.c_str());
  }
  if (attr.size > limit)
    Log().fail(Status::kInvalid, "a shared receive context holds up to %zu receives", limit);
  return attr.size != 0 ? attr.size : std::min(limit, default_queue_size(FI_EP_MSG));
}

}  // namespace

SharedRx::SharedRx(Domain& domain, const fi_rx_attr& attr, void* context)
    : SharedRxBase(domain, attr, fid_ops<SharedRx>, context),
      queue_(domain, depth_for(domain.protection().device, attr), kIovLimit,
             domain.protection().device.limits.max_srq_sge) {
  const ProtectionDomain& rail = domain.protection();
  srq_ = rail.device.create_srq(rail.pd.get(), queue_.depth(), queue_.sges());
  ops = &ep_ops<SharedRx>;
  msg = transfer_ops_for<fi_ops_msg, SharedRx, FI_RECV>(domain.device_memory());
}

SharedRx::~SharedRx() {
  srq_.reset();
  progress().with_lock([this](Held& held) {
    while (Context* receive = queue_.take_oldest()) held.free_context(*receive);
  });
}

Status SharedRx::receive(Held& held, const Transfer& transfer) {
  return queue_.post(held, transfer, srq_.get(), ibv_post_srq_recv);
}

Status SharedRx::receive_any(Held& held, const Transfer& transfer) {
  return DeviceTransfer::post(
      static_cast<Domain&>(*domain_), means_, transfer, nullptr, queue_.sges(), queue_.posted(),
      [&](const Transfer& plain, const Access* /*none*/) { return receive(held, plain); });
}

}  // namespace weft::verbs::msg
