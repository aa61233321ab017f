#include "core/nic.hpp"

#include <cstdio>

#include "core/object.hpp"

namespace weft {
namespace {

class Nic : public Object<fid_nic> {
 public:
  Nic(NicFacts facts, fi_ops& common_ops)
      : Object(FI_CLASS_NIC, common_ops, nullptr), facts_(std::move(facts)) {
    const auto text = [](std::string& fact) { return fact.empty() ? nullptr : fact.data(); };
    device_ = {text(facts_.name),      text(facts_.device_id), text(facts_.device_version),
               text(facts_.vendor_id), text(facts_.driver),    text(facts_.firmware)};
    if (facts_.pci) bus_ = {FI_BUS_PCI, {*facts_.pci}};
    // Only active ports are offered.
    link_ = {text(facts_.address), facts_.mtu, facts_.speed, FI_LINK_UP, text(facts_.network_type)};
    device_attr = &device_;
    bus_attr = &bus_;
    link_attr = &link_;
  }

  Status control(int command, void* argument) {
    if (command != FI_DUP) return Status::kNotImplemented;
    fid_nic*& copy = required(static_cast<fid_nic**>(argument), "arg");
    copy = make_nic(facts_);
    return Status::kOk;
  }

  // Appends, in the layout of fi_tostr.
  void to_text(char* buffer, size_t size) const {
    const size_t used = strnlen(buffer, size);
    const fi_pci_attr& pci = bus_.attr.pci;
    std::array<char, 32> place{"none"};
    if (facts_.pci) {
      std::snprintf(place.data(), place.size(), "%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id,
                    pci.device_id, pci.function_id);
    }
    std::snprintf(buffer + used, size - used,
                  "    nic:\n        name: %s\n        vendor_id: %s\n        device_id: %s\n"
                  "        driver: %s\n        firmware: %s\n        pci: %s\n        address: %s\n"
                  "        mtu: %zu\n        speed: %zu\n        network_type: %s\n",
                  facts_.name.c_str(), facts_.vendor_id.c_str(), facts_.device_id.c_str(),
                  facts_.driver.c_str(), facts_.firmware.c_str(), place.data(),
                  facts_.address.c_str(), facts_.mtu, facts_.speed, facts_.network_type.c_str());
  }

 private:
  NicFacts facts_;
  fi_device_attr device_{};
  fi_bus_attr bus_{};
  fi_link_attr link_{};
};

constinit fi_ops nic_ops = [] {
  auto ops = common_ops_of<Nic>();
  ops.tostr = [](const fid* nic, char* buffer, size_t size) {
    bridge::object_from<Nic>(const_cast<fid*>(nic)).to_text(buffer, size);
    return 0;
  };
  return ops;
}();

}  // namespace

fid_nic* make_nic(NicFacts facts) { return new Nic(std::move(facts), nic_ops); }

}  // namespace weft
