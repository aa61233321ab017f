#include "prov/verbs/port_choice.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "prov/verbs/channel/sizes.hpp"

namespace weft::verbs {
namespace {

// An association can move only where its packets fit, and where completions mean the same.
bool can_stand_in(const Interface& other, const Interface& own, const Settings& settings) noexcept {
  const Device& device = *other.device;
  return !other.is_fallback() && other.address.family() == own.address.family() &&
         &device.api == &own.device->api && device.iwarp == own.device->iwarp &&
         channel::Sizes::fit(device) &&
         channel::Sizes(device, settings).eager_size ==
             channel::Sizes(*own.device, settings).eager_size;
}

std::pair<Role, const char*> judge(const Interface& other, const Interface& own,
                                   const Settings& settings) noexcept {
  constexpr uint32_t kSimilar = 4;
  const bool is_named = settings.devices.size() > 1;
  if (!is_named && other.device->gigabits() * kSimilar < own.device->gigabits())
    return {Role::kReach, "is used only for peers that no other port reaches, as it is slow"};
  if (!is_named && other.distance > own.distance)
    return {Role::kFailover, "is kept for failover, as it is farther from this process's CPUs"};
  if (channel::Sizes(*other.device, settings).is_cramped)
    return {Role::kFailover, "is kept for failover, as locked memory is short: raise ulimit -l"};
  return {Role::kStripes, is_named
                              ? "shares large transfers, as FI_WEFT_DEVICE names it"
                              : "shares large transfers, as it is as near and of similar speed"};
}

void log_port(const Interface& port, const char* use) {
  const std::string node =
      port.numa_node >= 0 ? ", NUMA node " + std::to_string(port.numa_node) : "";
  Log().info("port: %s at %s (%u Gb/s%s) %s", port.device->name.c_str(),
             port.address.host_text().c_str(), port.device->gigabits(), node.c_str(), use);
}

}  // namespace

// Among equals, those after the domain's own come first, so that ranks do not all favour the same.
std::vector<ChosenPort> choose_ports(const Interface& own, const Settings& settings) {
  std::vector<ChosenPort> ports{{own}};
  if (own.is_fallback()) return ports;
  std::vector<Interface> all = find_interfaces(settings);
  std::rotate(all.begin(), std::ranges::find(all, own.device, &Interface::device), all.end());
  for (const Interface& other : all) {
    const auto is_same = [&](const ChosenPort& port) {
      return port.interface.device == other.device;
    };
    if (std::ranges::none_of(ports, is_same) && can_stand_in(other, own, settings))
      ports.push_back({other, judge(other, own, settings).first});
  }
  std::stable_sort(ports.begin() + 1, ports.end(), [](const ChosenPort& a, const ChosenPort& b) {
    return std::pair(a.role, b.interface.device->gigabits()) <
           std::pair(b.role, a.interface.device->gigabits());
  });
  const size_t count = std::min(ports.size(), settings.ports != 0 ? settings.ports : kMostPorts);
  log_port(own, "is the domain's own, and carries its small messages");
  for (size_t i = 1; i < ports.size(); ++i) {
    const Interface& other = ports[i].interface;
    log_port(other, i < count ? judge(other, own, settings).second
                              : "is not used, as it is beyond FI_WEFT_PORTS");
  }
  ports.resize(count);
  return ports;
}

}  // namespace weft::verbs
