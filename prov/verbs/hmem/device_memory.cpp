#include "prov/verbs/hmem/device_memory.hpp"

#include "prov/verbs/descriptor.hpp"

namespace weft::verbs {

struct DeviceMemory::Target final : Attachment {
  Target(DeviceMemory& of, const GpuName& gpu, DeviceRegion& region) : memory(of) {
    const std::lock_guard guard(memory.targets_mutex_);
    place = memory.targets_.emplace(gpu, &region);
  }
  ~Target() override {
    const std::lock_guard guard(memory.targets_mutex_);
    memory.targets_.erase(place);
  }

  DeviceMemory& memory;
  decltype(targets_)::iterator place;
};

DeviceMemory::~DeviceMemory() {
  sweeper_.reset();
  sweep({});
}

std::unique_ptr<Attachment> DeviceMemory::add_target(DeviceRegion& region, uint64_t gpu) {
  return std::make_unique<Target>(*this, GpuName(region.iface(), gpu), region);
}

// Nothing says where a peer has written, but any region will do to flush its GPU.
void DeviceMemory::flush_targets(hmem::Means means) {
  const std::lock_guard guard(targets_mutex_);
  for (auto next = targets_.begin(); next != targets_.end();
       next = targets_.upper_bound(next->first)) {
    for (DevicePort& port : ports_) {
      if (port.takes_writes) next->second->flush_on(port, means);
    }
  }
}

std::shared_ptr<hmem::Region> DeviceMemory::region_of(const void* descriptor) const noexcept {
  return Descriptor::of(descriptor).device;
}

std::shared_ptr<hmem::Region> DeviceMemory::make_region(hmem::Origin origin) {
  return std::make_shared<DeviceRegion>(std::move(origin), ports_, copies_by_nic_);
}

void DeviceMemory::start_sweeping() {
  std::call_once(has_sweeper_,
                 [this] { sweeper_.emplace([this] { return sweep(std::chrono::seconds(1)); }); });
  sweeper_->wake();
}

}  // namespace weft::verbs
