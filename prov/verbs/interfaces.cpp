#include "prov/verbs/interfaces.hpp"

#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <map>

#include "core/info.hpp"
#include "core/log.hpp"
#include "prov/verbs/locality.hpp"

namespace weft::verbs {
namespace {

Interface interface_at(const Subnet& subnet, const Device* device = nullptr) {
  return {device, subnet.address, subnet.prefix, subnet.text()};
}

// A link-local address is left out: it means nothing to a peer without our interface's number.
bool is_link_local(const Address& address) noexcept {
  return address.family() == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(reinterpret_cast<const in6_addr*>(address.host().data()));
}

// With no device yet.
std::vector<Interface> host_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno(errno, "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<Address> address = Address::parse(entry->ifa_addr);
    const std::optional<Address> mask = Address::parse(entry->ifa_netmask);
    if (!address || !mask || (entry->ifa_flags & IFF_UP) == 0 || is_link_local(*address)) continue;
    int prefix = 0;
    for (const std::byte bits : mask->host()) prefix += std::popcount(static_cast<uint8_t>(bits));
    found.push_back(interface_at({*address, static_cast<uint8_t>(prefix)}));
  }
  std::stable_sort(found.begin(), found.end(), [](const Interface& a, const Interface& b) {
    return std::pair(a.address.is_loopback(), a.address.family()) <
           std::pair(b.address.is_loopback(), b.address.family());
  });
  return found;
}

// The list is never freed, which keeps librdmacm's contexts open.
bool has_real_devices() {
  if (nics_belong_to_parent()) {
    Log().warn("no NIC can be used in a process that was forked after its parent opened one");
    return false;
  }
  static ibv_context** const list = kSystemApi.get_devices(nullptr);
  return list != nullptr && *list != nullptr;
}

bool is_active(const Api& api, ibv_context* context, uint8_t number) {
  ibv_port_attr port{};
  if (api.query_port(context, number, &port) == 0 && port.state == IBV_PORT_ACTIVE) return true;
  Log().info("skipping %s: port %u is not active", context->device->name, number);
  return false;
}

// rdma_cm names the device of an address when an id is bound to it.
const Device* real_device_at(const Address& address, const Settings& settings) {
  rdma_cm_id* id = nullptr;
  if (kSystemApi.create_id(nullptr, &id, nullptr, RDMA_PS_TCP) != 0) return nullptr;
  const Handle<rdma_cm_id> owner(id, {kSystemApi.destroy_id});
  if (kSystemApi.bind_addr(id, address.data()) != 0) {
    Log().info("skipping %s: rdma_bind_addr: %s", address.host_text().c_str(),
               describe(from_errno(errno)));
    return nullptr;
  }
  if (id->verbs == nullptr) return nullptr;
  // Under softverbs-run the system has a soft0 too. Ours reaches the same peers.
  const std::string name = id->verbs->device->name;
  if (!settings.allows(name) || name == kSoftName) return nullptr;
  if (!is_active(kSystemApi, id->verbs, id->port_num)) return nullptr;
  const Device* device = nullptr;
  static_cast<void>(attempt([&] { device = &Device::of(kSystemApi, id->verbs, id->port_num); }));
  return device;
}

// Unlike an unused port of an Ethernet card, this is nearly always meant for RDMA.
void warn_of_unaddressed_infiniband(const Settings& settings) {
  glob_t ports{};
  glob("/sys/class/infiniband/*/ports/*", 0, nullptr, &ports);
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&ports, globfree);
  for (const std::filesystem::path port : std::span(ports.gl_pathv, ports.gl_pathc)) {
    const auto says = [&](const char* file, std::string_view text) {
      std::string line;
      return std::getline(std::ifstream(port / file), line) && line == text;
    };
    const std::string device = port.parent_path().parent_path().filename();
    if (!settings.allows(device) || !says("link_layer", "InfiniBand") ||
        !says("state", "4: ACTIVE"))
      continue;
    return Log().warn(
        "%s is active, but weft has found no IP address on it: InfiniBand needs "
        "IPoIB. Run `weft doctor`",
        device.c_str());
  }
}

const Device* soft_device(const Settings& settings) {
  if (!settings.allows(kSoftName)) return nullptr;
  if (ibv_context* first = *kSoftApi.get_devices(nullptr)) return &Device::of(kSoftApi, first, 1);
  Log().warn("there is no %s: %s", kSoftName, soft_device_problem());
  return nullptr;
}

void add_soft_nics(std::vector<Interface>& found, const Settings& settings) {
  for (ibv_context** next = kSoftApi.get_devices(nullptr); *next != nullptr; ++next) {
    const std::optional<Subnet> subnet = soft_placement(*next).subnet;
    if (subnet && settings.allows((*next)->device->name) && is_active(kSoftApi, *next, 1))
      found.push_back(interface_at(*subnet, &Device::of(kSoftApi, *next, 1)));
  }
}

// One port alone needs no distance.
void rank(std::vector<Interface>& ports) {
  std::map<int, unsigned> distances;
  for (Interface& port : ports) {
    port.numa_node = numa_node_of(*port.device);
    const auto [known, is_new] = distances.try_emplace(port.numa_node);
    if (is_new && ports.size() > 1) known->second = distance_to(port.numa_node);
    port.distance = known->second;
  }
  std::ranges::stable_sort(ports, {}, [](const Interface& port) {
    return std::pair(-port.device->gigabits(), port.distance);
  });
}

void warn_of_missing(const std::vector<Interface>& found, const Settings& settings) {
  for (const std::string& name : settings.devices) {
    const auto named = [&](const Interface& interface) { return interface.device->name == name; };
    if (std::none_of(found.begin(), found.end(), named)) {
      Log().warn("FI_WEFT_DEVICE names '%s', which is not an active device with an IP address",
                 name.c_str());
    }
  }
}

}  // namespace

std::vector<Interface> find_interfaces(const Settings& settings) {
  const std::vector<Interface> addresses = host_addresses();
  std::vector<Interface> found;
  const auto is_routed = [](const Interface& entry) { return !entry.address.is_loopback(); };
  const bool nics = std::ranges::any_of(addresses, is_routed) && has_real_devices();
  for (const Interface& entry : addresses) {
    if (!nics || !is_routed(entry)) continue;
    if (const Device* device = real_device_at(entry.address, settings)) {
      found.push_back(interface_at(entry.subnet(), device));
    }
  }
  if (found.empty()) warn_of_unaddressed_infiniband(settings);
  add_soft_nics(found, settings);
  rank(found);
  if (const Device* soft = soft_device(settings)) {
    for (const Interface& entry : addresses)
      found.push_back({soft, entry.address, entry.prefix, soft->name + "-" + entry.fabric});
  }
  warn_of_missing(found, settings);
  return found;
}

// The source address decides. Failing that (a wildcard, or one of the many loopback addresses),
// the fabric's name does.
Interface interface_for(const fi_info& info, const Settings& settings) {
  const char* name = info.domain_attr->name;
  const char* fabric = info.fabric_attr->name;
  const std::optional<Address> source = source_of(info);
  std::optional<Interface> best;
  for (const Interface& interface : find_interfaces(settings)) {
    if (name != nullptr && interface.device->name != name) continue;
    if (source && source->same_host(interface.address)) return interface;
    if (!best && (fabric == nullptr || interface.fabric == fabric)) best = interface;
  }
  if (!best) {
    Log().fail(Status::kNoDevice, "no device '%s' is on fabric '%s'", name != nullptr ? name : "",
               fabric != nullptr ? fabric : "");
  }
  return *best;
}

}  // namespace weft::verbs
