#include "prov/verbs/msg/shared_rx.hpp"

#include "prov/verbs/endpoint_base.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs::msg {
namespace {

constinit fi_ops_ep shared_rx_ops = optionless_ep_ops();
constinit fi_ops_msg receive_ops =
    TransferForms<SharedRx>::add_receives(unsupported_ops<fi_ops_msg>());

// One device CQ must hold the whole queue and an endpoint's sends.
size_t depth_for(const Device& device, const fi_rx_attr& attr) {
  const size_t limit = std::min(device.limits.max_srq_wr, device.limits.max_cqe / 2);
  if (device.limits.max_srq == 0) {
    Log().fail(Status::kNotImplemented, "%s has no shared receive queues", device.name.c_str());
  }
  if (attr.size > limit || attr.iov_limit > kIovLimit || (attr.caps & FI_TAGGED) != 0) {
    Log().fail(Status::kInvalid,
               "a shared receive context holds up to %zu untagged receives of %zu buffers", limit,
               kIovLimit);
  }
  return attr.size != 0 ? attr.size : std::min(limit, default_queue_size(FI_EP_MSG));
}

}  // namespace

SharedRx::SharedRx(Domain& domain, const fi_rx_attr& attr, void* context)
    : Object(FI_CLASS_SRX_CTX, fid_ops<SharedRx>, context),
      domain_(&domain),
      flags_{.allowed = FI_COMPLETION | FI_MORE, .defaults = attr.op_flags},
      queue_(domain, depth_for(domain.rails()[0].device, attr)) {
  allow_flags(attr.op_flags, FI_COMPLETION);
  const Protection& rail = domain.rails()[0];
  srq_ = rail.device.create_srq(rail.pd.get(), queue_.depth(),
                                std::min<size_t>(kIovLimit, rail.device.limits.max_srq_sge));
  clear_ops(*this);
  ops = &shared_rx_ops;
  msg = &receive_ops;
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

Status SharedRx::control(int command, void* argument) {
  if (command == FI_ENABLE) return Status::kOk;
  return control_op_flags(command, argument, nullptr, flags_);
}

}  // namespace weft::verbs::msg
