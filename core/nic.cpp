// libfabric's utility providers copy a NIC field by field with malloc, and keep its operations. So
// ours must be a bare fid_nic too, whose every part is freed with free().

#include "core/nic.hpp"

#include <cstdlib>

#include "core/info.hpp"
#include "core/object.hpp"

namespace weft {
namespace {

constexpr std::array kDeviceTexts{std::pair("name", &fi_device_attr::name),
                                  std::pair("device_id", &fi_device_attr::device_id),
                                  std::pair("device_version", &fi_device_attr::device_version),
                                  std::pair("vendor_id", &fi_device_attr::vendor_id),
                                  std::pair("driver", &fi_device_attr::driver),
                                  std::pair("firmware", &fi_device_attr::firmware)};

fid_nic& nic_of(const fid* handle) noexcept {
  return *reinterpret_cast<fid_nic*>(const_cast<fid*>(handle));
}

int close_nic(fid* handle) noexcept {
  fid_nic& nic = nic_of(handle);
  if (nic.device_attr != nullptr) {
    for (const auto& text : kDeviceTexts) std::free(nic.device_attr->*text.second);
  }
  if (nic.link_attr != nullptr) {
    std::free(nic.link_attr->address);
    std::free(nic.link_attr->network_type);
  }
  std::free(nic.device_attr);
  std::free(nic.bus_attr);
  std::free(nic.link_attr);
  std::free(&nic);
  return 0;
}

int control_nic(fid* handle, int command, void* argument) {
  if (command != FI_DUP) return -FI_ENOSYS;
  return bridge::contain<int>([&] {
    const fid_nic& nic = nic_of(handle);
    fid_nic*& copy = required(static_cast<fid_nic**>(argument), "arg");
    copy = make_nic(*nic.device_attr, *nic.bus_attr, *nic.link_attr);
  });
}

std::string nic_line(const char* name, const char* value) {
  return std::string(12, ' ') + name + ": " + (value != nullptr ? value : "(null)") + "\n";
}

std::string nic_line(const char* name, size_t value) {
  return nic_line(name, std::to_string(value).c_str());
}

// In the layout that fi_tostr gives other providers' NICs.
std::string nic_text(const fid_nic& nic) {
  std::string text = "    nic:\n        fi_device_attr:\n";
  for (const auto& field : kDeviceTexts)
    text += nic_line(field.first, nic.device_attr->*field.second);
  const bool on_pci = nic.bus_attr->bus_type == FI_BUS_PCI;
  text += "        fi_bus_attr:\n" + nic_line("bus_type", on_pci ? "FI_BUS_PCI" : "FI_BUS_UNKNOWN");
  if (on_pci) {
    const fi_pci_attr& pci = nic.bus_attr->attr.pci;
    text += nic_line("domain_id", pci.domain_id) + nic_line("bus_id", pci.bus_id) +
            nic_line("device_id", pci.device_id) + nic_line("function_id", pci.function_id);
  }
  const fi_link_attr& link = *nic.link_attr;
  return text + "        fi_link_attr:\n" + nic_line("address", link.address) +
         nic_line("mtu", link.mtu) + nic_line("speed", link.speed) +
         nic_line("state", link.state == FI_LINK_UP ? "FI_LINK_UP" : "FI_LINK_DOWN") +
         nic_line("network_type", link.network_type);
}

int append_nic_text(const fid* handle, char* buffer, size_t size) {
  return bridge::contain<int>([&] {
    const size_t used = strnlen(buffer, size);
    copy_text(nic_text(nic_of(handle)).c_str(), buffer + used, size - used);
  });
}

constinit fi_ops nic_ops = [] {
  auto ops = unsupported_ops<fi_ops>();
  ops.close = close_nic;
  ops.control = control_nic;
  ops.tostr = append_nic_text;
  return ops;
}();

template <class T>
T* malloc_copy(const T& value) {
  void* copy = std::malloc(sizeof value);
  if (copy == nullptr) throw std::bad_alloc();
  return new (copy) T(value);
}

void copy_unless_empty(char*& field, const char* text) {
  if (text != nullptr && *text != '\0') set_text(field, text);
}

}  // namespace

fid_nic* make_nic(const fi_device_attr& device, const fi_bus_attr& bus, const fi_link_attr& link) {
  const auto close = [](fid_nic* nic) { close_nic(&nic->fid); };
  std::unique_ptr<fid_nic, decltype(close)> nic(
      malloc_copy(fid_nic{.fid = {.fclass = FI_CLASS_NIC, .ops = &nic_ops}}), close);
  nic->device_attr = malloc_copy(fi_device_attr{});
  nic->bus_attr = malloc_copy(bus);
  nic->link_attr =
      malloc_copy(fi_link_attr{.mtu = link.mtu, .speed = link.speed, .state = link.state});
  for (const auto& text : kDeviceTexts)
    copy_unless_empty(nic->device_attr->*text.second, device.*text.second);
  copy_unless_empty(nic->link_attr->address, link.address);
  copy_unless_empty(nic->link_attr->network_type, link.network_type);
  return nic.release();
}

}  // namespace weft
