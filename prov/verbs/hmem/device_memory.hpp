#pragma once

#include "core/hmem/memory.hpp"
#include "prov/verbs/hmem/device_region.hpp"
#include "prov/verbs/memory/sweeper.hpp"

namespace weft::verbs {

// The NICs' side of a domain's device memory.
class DeviceMemory final : public hmem::Memory {
 public:
  // See DeviceRegion for `copies_by_nic`.
  DeviceMemory(Descriptors descriptors, bool copies_by_nic, std::chrono::seconds longest_outage)
      : Memory(descriptors), copies_by_nic_(copies_by_nic), ports_(longest_outage) {}
  ~DeviceMemory();

  // Call for each of the domain's ports, its own first, before any other call.
  void add_port(const Interface& port, const ProtectionDomain& protection) {
    ports_.emplace_back(port, protection);
  }

  // Until the result is destroyed, peers may write into the region through a NIC. `gpu` tells
  // the devices of its vendor apart.
  std::unique_ptr<Attachment> add_target(DeviceRegion& region, uint64_t gpu);

  bool has_direct_path() const noexcept override { return ports_.front().path.exists(); }
  void flush_targets(hmem::Means means) override;

 private:
  struct Target;
  using GpuName = std::pair<fi_hmem_iface, uint64_t>;

  std::shared_ptr<hmem::Region> region_of(const void* descriptor) const noexcept override;
  std::shared_ptr<hmem::Region> make_region(hmem::Origin origin) override;
  void start_sweeping() override;

  bool copies_by_nic_;
  DevicePorts ports_;
  std::mutex targets_mutex_;
  std::multimap<GpuName, DeviceRegion*> targets_;
  std::once_flag has_sweeper_;
  std::optional<Sweeper> sweeper_;
};

}  // namespace weft::verbs
