#pragma once

#include "core/eq.hpp"
#include "core/transfer_ops.hpp"
#include "prov/verbs/cq.hpp"

namespace weft::verbs {

// What active endpoints of every type have in common: attributes, flags, and bound queues.
// As fi_endpoint(3) allows, binding and enabling are not guarded against concurrent transfers.
class EndpointBase : public Object<fid_ep> {
 public:
  const OpFlags& tx_flags() const noexcept { return tx_.flags; }
  const OpFlags& rx_flags() const noexcept { return rx_.flags; }

 protected:
  struct Direction {
    OpFlags flags;
    Use<Cq> cq;
  };

  // Fails if the info asks for more than the domain's device offers.
  EndpointBase(Domain& domain, const fi_info& info, fi_ops& common_ops, void* context);
  ~EndpointBase() = default;

  // For a CQ or an EQ.
  void bind_queue(struct fid* queue, uint64_t flags);
  void require_disabled() const;
  void require_cqs() const;
  Status control_flags(int command, void* argument);
  // Why a transfer cannot be posted in this direction.
  [[gnu::cold]] Status refuse_transfer(const Direction& direction) const;

  Direction tx_;
  Direction rx_;
  bool enabled_ = false;
  Use<Domain> domain_;
  Use<Eq> eq_;
  Info info_;  // with no zeros left for "any"

 private:
  void bind_cq(Cq& cq, uint64_t flags);
};

// An endpoint with no operations yet: every table answers -FI_ENOSYS.
void clear_ops(fid_ep& endpoint) noexcept;

// The fi_ops_ep of an object that has no options.
constexpr fi_ops_ep optionless_ep_ops() noexcept {
  auto ops = unsupported_ops<fi_ops_ep>();
  ops.getopt = [](fid_t, int, int, void*, size_t*) { return -FI_ENOPROTOOPT; };
  ops.setopt = [](fid_t, int, int, const void*, size_t) { return -FI_ENOPROTOOPT; };
  return ops;
}

// FI_GETOPSFLAG and FI_SETOPSFLAG. `tx` may be null.
Status control_op_flags(int command, void* argument, OpFlags* tx, OpFlags& rx);

}  // namespace weft::verbs
