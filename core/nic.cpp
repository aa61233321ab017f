#include "core/nic.hpp"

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

  // Appends, in the layout that fi_tostr gives other providers' NICs.
  void to_text(char* buffer, size_t size) const {
    const auto field = [](const char* name, const std::string& value) {
      return std::string(12, ' ') + name + ": " + (value.empty() ? "(null)" : value) + "\n";
    };
    const fi_pci_attr& pci = bus_.attr.pci;
    std::string text = "    nic:\n        fi_device_attr:\n" + field("name", facts_.name) +
                       field("device_id", facts_.device_id) +
                       field("device_version", facts_.device_version) +
                       field("vendor_id", facts_.vendor_id) + field("driver", facts_.driver) +
                       field("firmware", facts_.firmware) + "        fi_bus_attr:\n" +
                       field("bus_type", facts_.pci ? "FI_BUS_PCI" : "FI_BUS_UNKNOWN");
    if (facts_.pci) {
      text += field("domain_id", std::to_string(pci.domain_id)) +
              field("bus_id", std::to_string(pci.bus_id)) +
              field("device_id", std::to_string(pci.device_id)) +
              field("function_id", std::to_string(pci.function_id));
    }
    text += "        fi_link_attr:\n" + field("address", facts_.address) +
            field("mtu", std::to_string(facts_.mtu)) +
            field("speed", std::to_string(facts_.speed)) + field("state", "FI_LINK_UP") +
            field("network_type", facts_.network_type);
    const size_t used = strnlen(buffer, size);
    copy_text(text.c_str(), buffer + used, size - used);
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
    return bridge::enter<&Nic::to_text, int>(const_cast<fid*>(nic), buffer, size);
  };
  return ops;
}();

}  // namespace

fid_nic* make_nic(NicFacts facts) { return new Nic(std::move(facts), nic_ops); }

}  // namespace weft
