#pragma once

#include "core/domain_base.hpp"
#include "core/endpoint_ops.hpp"

namespace weft {

// A shared transmit context. Each connection has a send queue of its own, so what its endpoints
// share is the domain's Progress: one lock, and one pool of contexts.
class SharedTx : public Object<fid_stx> {
 public:
  SharedTx(DomainBase& domain, fi_tx_attr* attr, void* context);

  const DomainBase& domain() const noexcept { return *domain_; }

 private:
  Use<DomainBase> domain_;
};

// What the shared receive contexts of every endpoint type have in common. They are under the
// domain's Progress, like their endpoints. A receive completes on the CQ of the endpoint whose
// message it took.
class SharedRxBase : public Object<fid_ep> {
 public:
  const DomainBase& domain() const noexcept { return *domain_; }
  Progress& progress() noexcept { return progress_; }
  const OpFlags& rx_flags() const noexcept { return flags_; }
  // A receive may go to any of its endpoints, so it keeps to the options of one that has set some.
  void keep_to(hmem::Means means) noexcept {
    if (means != hmem::Means::kAny) means_ = means;
  }

 protected:
  // Fails if `attr` asks for more than an endpoint of the domain's type has.
  SharedRxBase(DomainBase& domain, const fi_rx_attr& attr, fi_ops& common_ops, void* context);
  ~SharedRxBase() = default;

  Status control_flags(int command, void* argument);

  Use<DomainBase> domain_;
  Progress& progress_;
  OpFlags flags_;
  std::atomic<hmem::Means> means_{hmem::Means::kAny};
};

}  // namespace weft
