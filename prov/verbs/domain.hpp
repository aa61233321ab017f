#pragma once

#include "core/regions.hpp"
#include "prov/verbs/domain_engine.hpp"
#include "prov/verbs/fabric.hpp"
#include "prov/verbs/interfaces.hpp"
#include "prov/verbs/port_watch.hpp"
#include "prov/verbs/progress_thread.hpp"

namespace weft::verbs {

class Domain : public Object<fid_domain> {
 public:
  Domain(Fabric& fabric, const fi_info& info, void* context);

  Fabric& fabric() const noexcept { return *fabric_; }
  const Settings& settings() const noexcept { return settings_; }
  const Interface& interface() const noexcept { return interface_; }
  LockKind lock_kind() const noexcept { return lock_kind_; }
  bool registers_locally() const noexcept { return registers_locally_; }
  bool uses_provider_keys() const noexcept { return uses_provider_keys_; }
  uint32_t traffic_class() const noexcept { return traffic_class_; }
  // Of the info that opened it. That decides the kind of its shared contexts and of its atomics.
  fi_ep_type endpoint_type() const noexcept { return endpoint_type_; }
  // Whether peers' atomics are done by the device. If so they never are by the CPU.
  bool has_device_atomics() const noexcept { return has_device_atomics_; }
  // Whether peers' RMA is carried out by the CPU too.
  bool serves_rma() const noexcept { return serves_rma_; }

  // The domain's own device, and then soft0 if that accompanies a NIC.
  const std::vector<Protection>& rails() const noexcept { return rails_; }
  DomainEngine& engine() noexcept { return engine_; }
  Regions& regions() noexcept { return regions_; }
  Roster& roster() noexcept { return roster_; }
  void enroll(rdm::Engine& engine);
  void withdraw(rdm::Engine& engine) noexcept;

  // Null unless one is bound.
  Eq* eq() const noexcept { return eq_.get(); }

  void bind(struct fid* object, uint64_t flags);
  void open_av(fi_av_attr* attr, fid_av** av, void* context);
  void open_cq(fi_cq_attr* attr, fid_cq** cq, void* context);
  void open_endpoint(fi_info* info, fid_ep** endpoint, void* context);
  void open_counter(fi_cntr_attr* attr, fid_cntr** counter, void* context);
  void open_endpoint_with(fi_info* info, fid_ep** endpoint, uint64_t flags, void* context);
  void open_scalable(fi_info* info, fid_ep** endpoint, void* context);
  Status query_atomic(fi_datatype datatype, fi_op op, fi_atomic_attr* attr, uint64_t flags) const;
  void open_shared_tx(fi_tx_attr* attr, fid_stx** shared, void* context);
  void open_shared_rx(fi_rx_attr* attr, fid_ep** shared, void* context);

 private:
  Use<Fabric> fabric_;
  Settings settings_;
  Interface interface_;
  LockKind lock_kind_;
  bool registers_locally_;
  bool uses_provider_keys_;
  uint32_t traffic_class_;
  fi_ep_type endpoint_type_;
  bool has_device_atomics_;
  bool serves_rma_;
  std::vector<Protection> rails_;
  Regions regions_;
  DomainEngine engine_;
  Roster roster_;
  Use<Eq> eq_;
  std::optional<PortWatch> port_watch_;
  std::optional<ProgressThread> thread_;
};

}  // namespace weft::verbs
