#pragma once

#include "core/transfer_ops.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// A shared transmit context. Each queue pair needs a send queue of its own, so what its endpoints
// share is the domain's Progress: one lock, and one pool of contexts.
class SharedTx : public Object<fid_stx> {
 public:
  SharedTx(Domain& domain, fi_tx_attr* attr, void* context);

  const Domain& domain() const noexcept { return *domain_; }

 private:
  Use<Domain> domain_;
};

// What the shared receive contexts of every endpoint type have in common. They are under the
// domain's Progress, like their endpoints. A receive completes on the CQ of the endpoint whose
// message it took.
class SharedRxBase : public Object<fid_ep> {
 public:
  const Domain& domain() const noexcept { return *domain_; }
  Progress& progress() noexcept { return domain_->engine().progress(); }
  const OpFlags& rx_flags() const noexcept { return flags_; }

 protected:
  // Fails if `attr` asks for more than an endpoint of the domain's type has.
  SharedRxBase(Domain& domain, const fi_rx_attr& attr, fi_ops& common_ops, void* context);
  ~SharedRxBase() = default;

  Status control_flags(int command, void* argument);

  Use<Domain> domain_;
  OpFlags flags_;
};

}  // namespace weft::verbs
