// What fi_info::nic says of an interface.

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "core/nic.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs {
namespace {

// Where a link under the device's sysfs folder leads, less the folders. Empty if nowhere.
std::string link_target(const Device& device, const char* link) {
  const std::string folder = device.context->device->ibdev_path;
  std::array<char, PATH_MAX> path{};
  if (folder.empty() || realpath((folder + link).c_str(), path.data()) == nullptr) return {};
  return std::strrchr(path.data(), '/') + 1;
}

fi_bus_attr bus_of(const Device& device) {
  fi_pci_attr pci{};
  const int fields = std::sscanf(link_target(device, "/device").c_str(),  // NOLINT(cert-err34-c)
                                 "%hx:%hhx:%hhx.%hhx", &pci.domain_id, &pci.bus_id, &pci.device_id,
                                 &pci.function_id);
  return fields == 4 ? fi_bus_attr{FI_BUS_PCI, {pci}} : fi_bus_attr{};
}

std::string hex(uint32_t value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0x%04x", value);
  return text.data();
}

}  // namespace

fid_nic* describe_nic(const Interface& interface) {
  const Device& device = *interface.device;
  const ibv_device_attr& limits = device.limits;
  std::string name = device.name;
  std::string firmware(limits.fw_ver, strnlen(limits.fw_ver, sizeof limits.fw_ver));
  std::string network =
      device.link.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand";
  // Only active ports are offered.
  return make_nic(
      {name.data(), hex(limits.vendor_part_id).data(), std::to_string(limits.hw_ver).data(),
       hex(limits.vendor_id).data(), link_target(device, "/device/driver").data(), firmware.data()},
      bus_of(device),
      {interface.address.host_text().data(), device.mtu(),
       device.gigabits() * size_t{1'000'000'000}, FI_LINK_UP, network.data()});
}

}  // namespace weft::verbs
