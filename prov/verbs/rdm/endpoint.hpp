#pragma once

#include "prov/verbs/endpoint_base.hpp"
#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

// FI_EP_RDM as libfabric sees it. The protocol is the Engine's.
class Endpoint final : public EndpointBase {
 public:
  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size);

  Progress& progress() noexcept { return engine_.progress(); }

  // An endpoint that cannot send has no express routes.
  [[gnu::always_inline]] Status send(Held& held, const Transfer& transfer) {
    if (Connection* route = engine_.express_route(transfer)) [[likely]] {
      return engine_.send_express(held, *route, transfer);
    }
    // A copy, so that on the express path the transfer never has to leave the registers.
    return enabled_ && tx_.cq ? engine_.send(held, Transfer(transfer)) : refuse_transfer(tx_);
  }

  Status receive(Held& held, const Transfer& transfer);
  Status cancel(Held& held, void* user) { return engine_.cancel(held, user); }

 private:
  void enable();
  void stop_being_driven() noexcept;

  Use<Av> av_;
  Engine engine_;
};

}  // namespace weft::verbs::rdm
