#pragma once

#include <rdma/fi_atomic.h>

#include <deque>

#include "core/domain_base.hpp"
#include "prov/shm/key_table.hpp"
#include "prov/verbs/domain_engine.hpp"
#include "prov/verbs/fabric.hpp"
#include "prov/verbs/hmem/bounce_buffers.hpp"
#include "prov/verbs/hmem/device_memory.hpp"
#include "prov/verbs/msg/relay.hpp"
#include "prov/verbs/port_choice.hpp"
#include "prov/verbs/region_keys.hpp"

namespace weft::verbs {

class Domain final : public DomainBase {
 public:
  Domain(Fabric& fabric, const fi_info& info, Settings settings, void* context);
  ~Domain() { remove_source(engine_); }

  Fabric& fabric() const noexcept { return *fabric_; }
  const Settings& settings() const noexcept { return settings_; }
  const Interface& interface() const noexcept { return interface_; }
  // Whether descriptors have the keys for MSG and DGRAM endpoints.
  bool registers_locally() const noexcept { return registers_locally_; }
  // From API 1.22 on a descriptor is null or valid, even if none is needed. Before, it was ignored.
  bool takes_descriptors() const noexcept {
    return registers_locally_ || api_version() >= FI_VERSION(1, 22);
  }
  bool uses_provider_keys() const noexcept { return uses_provider_keys_; }
  // Whether peers' atomics are done by the device. If so they never are by the CPU.
  bool has_device_atomics() const noexcept { return has_device_atomics_; }
  // Whether peers' RMA is carried out by the CPU too.
  bool serves_rma() const noexcept { return serves_rma_; }
  // Whether the CQ data of peers' writes comes through the relay, so that it takes no receive.
  bool relays_cq_data() const noexcept { return relays_cq_data_; }

  const ProtectionDomain& protection() const noexcept { return protection_; }
  // Those of its RDM endpoints, starting with its own.
  const std::vector<ChosenPort>& ports() const noexcept { return ports_; }
  const ProtectionDomain& protection(size_t port) const noexcept {
    return port == 0 ? protection_ : other_protections_[port - 1];
  }
  // Null unless peers may reach the domain's regions through other ports.
  RegionKeys* region_keys() noexcept { return region_keys_ ? &*region_keys_ : nullptr; }
  // Null unless peers on this host may reach the domain's regions by themselves.
  shm::KeyTable* shared_keys() noexcept { return shared_keys_ ? &*shared_keys_ : nullptr; }
  BounceBuffers& bounce_buffers() noexcept { return bounce_buffers_; }
  DomainEngine& engine() noexcept { return engine_; }
  // Unless it is open already.
  msg::Relay& open_relay();
  msg::RelayGate& relay_gate() noexcept { return relay_gate_; }
  // Null unless one is bound.
  Eq* eq() const noexcept { return eq_.get(); }

  DeviceMemory* device_memory() const noexcept override { return device_memory_.get(); }
  const std::string& name() const noexcept override { return interface_.device->name; }
  const char* describe_device_error(int error) const noexcept override {
    return ibv_wc_status_str(static_cast<ibv_wc_status>(error));
  }
  Info offer(fi_ep_type type) const override;
  Progress& shared_progress() noexcept override { return engine_.shared_progress(); }
  std::unique_ptr<Attachment> watch_port(Eq& eq, struct fid& about) override;

  void bind(struct fid* object, uint64_t flags);
  Status query_atomic(fi_datatype datatype, fi_op op, fi_atomic_attr* attr, uint64_t flags) const;

 private:
  void open_device_memory(const fi_info& info);

  Use<Fabric> fabric_;
  Settings settings_;
  Interface interface_;
  bool registers_locally_;
  bool uses_provider_keys_;
  bool has_device_atomics_;
  bool serves_rma_;
  bool relays_cq_data_;
  ProtectionDomain protection_;
  std::vector<ChosenPort> ports_;
  std::deque<ProtectionDomain> other_protections_;
  std::unique_ptr<DeviceMemory> device_memory_;
  BounceBuffers bounce_buffers_{protection_};
  std::optional<RegionKeys> region_keys_;
  std::optional<shm::KeyTable> shared_keys_;
  DomainEngine engine_;
  Use<Eq> eq_;
  std::unique_ptr<Attachment> port_watch_;
  msg::RelayGate relay_gate_{engine_};
  std::mutex relay_mutex_;
  std::unique_ptr<msg::Relay> relay_;
};

}  // namespace weft::verbs
