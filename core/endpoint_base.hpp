#pragma once

#include "core/counter.hpp"
#include "core/cq.hpp"
#include "core/eq.hpp"
#include "core/hmem/options.hpp"
#include "core/shared_contexts.hpp"
#include "core/sinks.hpp"
#include "core/stat_ops.hpp"

namespace weft {

// What active endpoints of every type have in common: attributes, flags, and what is bound.
// As fi_endpoint(3) allows, binding and enabling are not guarded against concurrent transfers.
class EndpointBase : public Object<fid_ep> {
 public:
  const OpFlags& tx_flags() const noexcept { return tx_.flags; }
  const OpFlags& rx_flags() const noexcept { return rx_.flags; }
  const fi_info& info() const noexcept { return *info_; }
  hmem::Memory* device_memory() const noexcept { return device_memory_; }

 protected:
  struct Direction {
    Sinks sinks() const noexcept;

    OpFlags flags;
    bool bound = false;  // to a CQ or a counter
    Use<Cq> cq;
    std::array<Use<Counter>, 3> counters;  // of messages, reads and writes
  };

  // Fails if the info asks for more than the domain's device offers.
  EndpointBase(DomainBase& domain, const fi_info& info, fi_ops& common_ops, void* context,
               size_t fclass = FI_CLASS_EP);
  ~EndpointBase() = default;

  // Binds a CQ, an EQ, a shared transmit context or a counter. Only a counter may be bound after
  // fi_enable.
  void bind_common(struct fid* object, uint64_t flags);
  // Binds a shared context or an AV, if that is what `object` is.
  template <class T>
  bool bind_as(Use<T>& slot, struct fid* object, const char* name) {
    T* bound = object_cast<T>(object);
    if (bound == nullptr) return false;
    require_disabled();
    require_bindable(&bound->domain(), static_cast<bool>(slot), name);
    slot = Use(bound);
    return true;
  }
  // Returns each bound CQ and counter, possibly more than once.
  std::vector<Waitable*> waitables() const;

  // Sends the port's events to the bound EQ. Only endpoints without connection events do this.
  void report_port_events();

  void require_disabled() const;
  void require_bindings(bool has_shared_rx) const;
  Status control_flags(int command, void* argument);
  // These handle the fi_getopt and fi_setopt options for sizes and for device memory.
  Status get_common_option(int level, int name, void* value, size_t* size) const;
  Status set_common_option(int level, int name, const void* value, size_t size);
  [[gnu::cold]] static Status refuse_own_receive();
  // Logs and returns the reason why a transfer cannot be posted in this direction.
  [[gnu::cold]] Status refuse_transfer(const Direction& direction) const;

  Direction tx_;
  Direction rx_;
  bool enabled_ = false;
  Use<DomainBase> domain_;
  Use<Eq> eq_;
  std::unique_ptr<Attachment> port_watch_;
  Use<SharedTx> shared_tx_;
  Info info_;  // the defaults are filled in
  hmem::Memory* device_memory_ = domain_->device_memory();
  hmem::Options device_options_{device_memory_};

 private:
  void require_bindable(const Users* domain, bool taken, const char* name) const;
  void bind_cq(Cq& cq, uint64_t flags);
  void bind_counter(Counter& counter, uint64_t flags);

  // The largest and then the inject sizes of messages, tagged messages, RMA and atomics.
  std::array<size_t, 8> limits_{};
  std::array<size_t, 8> chosen_limits_{};
};

// Copies an info, and replaces each zero that means "any" with the default. Fails if the info asks
// for more than the offer, or if the offer is null.
Info settle_info(const DomainBase& domain, const fi_info& info, const fi_info* offer);

}  // namespace weft
