#pragma once

#include "prov/verbs/fabric.hpp"
#include "prov/verbs/interfaces.hpp"
#include "prov/verbs/msg/engine.hpp"
#include "prov/verbs/protection.hpp"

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

  // The domain's own device, and then soft0 if that accompanies a NIC.
  const std::vector<Protection>& rails() const noexcept { return rails_; }
  msg::Engine& msg_engine() noexcept { return msg_engine_; }

  void open_av(fi_av_attr* attr, fid_av** av, void* context);
  void open_cq(fi_cq_attr* attr, fid_cq** cq, void* context);
  void open_endpoint(fi_info* info, fid_ep** endpoint, void* context);
  void open_shared_rx(fi_rx_attr* attr, fid_ep** shared, void* context);

 private:
  Use<Fabric> fabric_;
  Settings settings_;
  Interface interface_;
  LockKind lock_kind_;
  bool registers_locally_;
  bool uses_provider_keys_;
  std::vector<Protection> rails_;
  msg::Engine msg_engine_;
};

}  // namespace weft::verbs
