#pragma once

#include "core/transfer_ops.hpp"
#include "prov/verbs/msg/receive_queue.hpp"

namespace weft::verbs::msg {

// A shared receive context: an SRQ, under the domain's Progress like the endpoints that use it.
// A receive completes on the CQ of the endpoint whose message it took.
class SharedRx : public Object<fid_ep> {
 public:
  SharedRx(Domain& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  const Domain& domain() const noexcept { return *domain_; }
  ibv_srq* srq() const noexcept { return srq_.get(); }
  ReceiveQueue& queue() noexcept { return queue_; }

  Progress& progress() noexcept { return domain_->msg_engine().progress(); }
  const OpFlags& rx_flags() const noexcept { return flags_; }
  Status receive(Held& held, const Transfer& transfer);
  Status control(int command, void* argument);

 private:
  Use<Domain> domain_;
  OpFlags flags_;
  ReceiveQueue queue_;
  Handle<ibv_srq> srq_;
};

}  // namespace weft::verbs::msg
