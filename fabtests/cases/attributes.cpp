// Endpoint options, traffic classes, and the description of the NIC.
#include <cstring>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

size_t get_option(fid& ep, int name) {
  size_t value = SIZE_MAX;
  size_t length = sizeof value;
  check_ok(fi_getopt(&ep, FI_OPT_ENDPOINT, name, &value, &length), "fi_getopt");
  check_eq(length, sizeof value, "the option's length");
  return value;
}

int set_option(fid& ep, int name, size_t value) {
  return fi_setopt(&ep, FI_OPT_ENDPOINT, name, &value, sizeof value);
}

void multi_recv_option(Side& side) {
  const Node node(side, {.caps = FI_MULTI_RECV});
  const auto change = [](fid& ep, size_t value) {
    check_ok(set_option(ep, FI_OPT_MIN_MULTI_RECV, value), "fi_setopt");
    check_eq(get_option(ep, FI_OPT_MIN_MULTI_RECV), value, "FI_OPT_MIN_MULTI_RECV");
  };
  const Endpoint untouched(node);
  const size_t initial = get_option(untouched.handle(), FI_OPT_MIN_MULTI_RECV);
  const Endpoint ep(node, [&](fid_ep* disabled) { change(disabled->fid, initial + 1); });
  check_eq(get_option(ep.handle(), FI_OPT_MIN_MULTI_RECV), initial + 1,
           "the option after fi_enable");
  change(ep.handle(), initial + 2);
  check_eq(get_option(untouched.handle(), FI_OPT_MIN_MULTI_RECV), initial,
           "another endpoint's option");
}

// Clients probe for options of later releases, and go on only after this one error.
void unknown_options(Side& side) {
  const Node node(side);
  const Endpoint ep(node);
  size_t value = 0;
  size_t length = sizeof value;
  check_status(fi_getopt(&ep.handle(), FI_OPT_ENDPOINT, 9999, &value, &length), -FI_ENOPROTOOPT,
               "getting an unknown option");
  check_status(set_option(ep.handle(), 9999, 0), -FI_ENOPROTOOPT, "setting an unknown option");
  check_status(fi_getopt(&ep.handle(), 9999, FI_OPT_MIN_MULTI_RECV, &value, &length),
               -FI_ENOPROTOOPT, "an unknown level");
  if (!side.flavor.connected) return;
  check_refused(set_option(ep.handle(), FI_OPT_CM_DATA_SIZE, 1), "setting a read-only option");
  length = 1;
  check_status(fi_getopt(&ep.handle(), FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, &length),
               -FI_ETOOSMALL, "a short fi_getopt");
}

// A class may be ignored, but not exchanged for another, and traffic flows with it.
void traffic_classes(Side& side) {
  for (uint32_t tclass : {uint32_t{FI_TC_LOW_LATENCY}, fi_tc_dscp_set(26)}) {
    const Link link(side, {.tclass = tclass});
    for (uint32_t given : {link.node.info->tx_attr->tclass, link.node.info->domain_attr->tclass}) {
      if (given != FI_TC_UNSPEC) check_eq(given, tclass, "the traffic class");
    }
    link.greet();
  }
}

// Clients follow all three pointers unchecked. Any field behind them may be empty.
std::string describe_nic(const fi_info& info) {
  if (!info.nic) return "none";
  const fid_nic& nic = *info.nic;
  check(nic.device_attr && nic.bus_attr && nic.link_attr, "a NIC has all its attributes");
  check(nic.device_attr->name && *nic.device_attr->name, "a NIC has a name");
  const fi_bus_type bus = nic.bus_attr->bus_type;
  check(bus == FI_BUS_PCI || bus == FI_BUS_UNKNOWN, "the bus type is known");
  check(nic.link_attr->state != FI_LINK_DOWN, "an offered link is not down");
  const fi_pci_attr& pci = nic.bus_attr->attr.pci;
  std::string text = nic.device_attr->name;
  for (const char* field : {nic.device_attr->vendor_id, nic.device_attr->driver,
                            nic.link_attr->address, nic.link_attr->network_type}) {
    text += field ? field : "-";
  }
  for (size_t field :
       {nic.link_attr->mtu, nic.link_attr->speed, size_t{pci.bus_id}, size_t{pci.device_id}}) {
    text += ' ' + std::to_string(field);
  }
  return text;
}

// A copy has a NIC of its own, which outlives the original and can be printed.
void nic_attributes(Side& side) {
  Info original = first_offer(side, *make_hints(side));
  const std::string description = describe_nic(*original);
  const Info copy = copy_info(*original);
  check(!copy->nic || copy->nic != original->nic, "a copy does not share the NIC");
  original.reset();
  check_bytes(describe_nic(*copy), description, "the copy's NIC");
  const char* const printed = fi_tostr(copy.get(), FI_TYPE_INFO);
  check(!copy->nic || std::strstr(printed, "link_attr"), "fi_tostr prints the NIC");
}

}  // namespace

void add_attribute_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({untagged}, "multi_recv_option", multi_recv_option, solo);
  catalog.add({rdm, dgram, msg}, "unknown_options", unknown_options, solo);
  catalog.add({rdm, dgram, msg}, "tclass", traffic_classes);
  catalog.add({rdm, dgram, msg}, "nic", nic_attributes, solo);
}

}  // namespace weft::fabtests
