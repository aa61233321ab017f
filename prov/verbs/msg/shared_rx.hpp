#pragma once

#include "core/shared_contexts.hpp"
#include "prov/verbs/msg/receive_queue.hpp"

namespace weft::verbs::msg {

// The shared receive context of MSG endpoints: an SRQ.
class SharedRx : public SharedRxBase {
 public:
  SharedRx(Domain& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  ibv_srq* srq() const noexcept { return srq_.get(); }
  ReceiveQueue& queue() noexcept { return queue_; }

  Status receive(Held& held, const Transfer& transfer);
  Status receive_any(Held& held, const Transfer& transfer);
  Status control(int command, void* argument) { return control_flags(command, argument); }

 private:
  ReceiveQueue queue_;
  Handle<ibv_srq> srq_;
};

}  // namespace weft::verbs::msg
