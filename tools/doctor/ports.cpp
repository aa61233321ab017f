// RDMA devices, from sysfs: unlike libibverbs, it also shows those that cannot be opened.
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <set>

#include "checks.hpp"
#include "util/words.hpp"

namespace weft::tools::doctor {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be read, as an unused entry of a GID table cannot.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// "4: ACTIVE" is ACTIVE.
std::string state_in(const fs::path& file) {
  const std::string line = first_line(file);
  return line.substr(line.find(' ') + 1);
}

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), {}};
}

// Ethernet's are named in the GID table. An IPoIB interface hangs on the adapter, and counts its
// ports from zero.
std::vector<std::string> interfaces_of(const fs::path& device, const fs::path& port, int number) {
  std::set<std::string> names;
  for (const fs::path& entry : entries_of(port / "gid_attrs/ndevs"))
    names.insert(first_line(entry));
  for (const fs::path& interface : entries_of(device / "device/net")) {
    if (first_line(interface / "dev_port") != std::to_string(number - 1)) continue;
    names.insert(interface.filename());
  }
  names.erase("");
  return {names.begin(), names.end()};
}

// As weft counts them: on an interface that is up, and not link-local.
std::vector<std::string> addresses_of(const std::vector<std::string>& interfaces) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0)
    throw std::system_error(errno, std::generic_category(), "getifaddrs");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (std::count(interfaces.begin(), interfaces.end(), entry->ifa_name) == 0) continue;
    char text[NI_MAXHOST];
    const int error = getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), text, sizeof text, nullptr,
                                  0, NI_NUMERICHOST);
    if (error == 0 && std::strchr(text, '%') == nullptr) addresses.emplace_back(text);
  }
  return addresses;
}

Port read_port(const fs::path& device, const fs::path& folder) {
  Port port{.device = device.filename(),
            .number = std::stoi(folder.filename()),
            .state = state_in(folder / "state"),
            .physical_state = state_in(folder / "phys_state"),
            .link_layer = first_line(folder / "link_layer"),
            .rate = first_line(folder / "rate"),
            .gid = first_line(folder / "gids/0")};
  port.interfaces = interfaces_of(device, folder, port.number);
  port.addresses = addresses_of(port.interfaces);
  return port;
}

bool is_allowed(const std::string& device) {
  bool any = false;
  bool named = false;
  for_each_word(environment("FI_WEFT_DEVICE").c_str(), [&](std::string_view name) {
    any = true;
    named = named || name == device;
  });
  return named || !any;
}

struct Obstacle {
  std::string cause;
  std::string cure;
};

std::optional<Obstacle> obstacle_in_link(const Port& port) {
  if (port.state == "ACTIVE") return std::nullopt;
  const std::string cause = fmt::format("its state is {} ({})", port.state, port.physical_state);
  if (port.state != "DOWN") return Obstacle{cause, "Start a subnet manager, such as opensm."};
  return Obstacle{cause, port.link_layer == "Ethernet"
                             ? "Bring its interface up (ip link set NAME up), and check the cable."
                             : "Check the cable and the switch's port."};
}

std::optional<Obstacle> obstacle_in_file(const std::string& name, const char* module) {
  const std::string file = "/dev/infiniband/" + name;
  if (access(file.c_str(), R_OK | W_OK) == 0) return std::nullopt;
  if (errno == ENOENT) {
    return Obstacle{file + " is missing",
                    fmt::format("Run `modprobe {}` as root. A container must be given "
                                "/dev/infiniband.",
                                module)};
  }
  return Obstacle{fmt::format("{}: {}", file, std::strerror(errno)),
                  "Let this user read and write it, as rdma-core's udev rules do."};
}

std::string verbs_file_of(const std::string& device) {
  for (const fs::path& entry : entries_of("/sys/class/infiniband_verbs")) {
    if (first_line(entry / "ibdev") == device) return entry.filename();
  }
  return "uverbs*";
}

Obstacle why_unused(const Port& port) {
  for (const std::optional<Obstacle>& found :
       {obstacle_in_link(port), obstacle_in_file(verbs_file_of(port.device), "ib_uverbs"),
        obstacle_in_file("rdma_cm", "rdma_ucm")}) {
    if (found) return *found;
  }
  if (port.interfaces.empty()) {
    return {port.link_layer == "InfiniBand"
                ? "it has no network interface, as IPoIB is not set up. weft needs an IP address "
                  "to find a peer, though its data does not pass through IPoIB"
                : "it has no network interface, and weft connects by IP address",
            "On InfiniBand run `modprobe ib_ipoib` as root, and give the interface an address."};
  }
  if (port.addresses.empty()) {
    return {fmt::format("{} is down, or has no IP address", fmt::join(port.interfaces, " or ")),
            "Bring it up with an address that the other hosts can reach (ip address add)."};
  }
  return {"libibverbs cannot use the device, or it has no reliable connections",
          "Install its user-space driver (Debian: ibverbs-providers), and try ibv_devinfo."};
}

// A port whose interfaces cannot be told is taken to be the one that its device is offered by.
const Offer* offer_on(const Port& port, const Survey& survey) {
  if (port.state != "ACTIVE") return nullptr;
  for (const Offer& offer : survey.offers) {
    const bool here = port.interfaces.empty() ||
                      std::count(port.addresses.begin(), port.addresses.end(), offer.address) != 0;
    if (offer.device == port.device && here) return &offer;
  }
  return nullptr;
}

Finding judge_port(const Port& port, const Survey& survey, Level if_unused) {
  if (const Offer* offer = offer_on(port, survey)) {
    return {Level::kOk, "device",
            fmt::format("{}: {}, {}, {}, MTU {}, GID {}, address {}", port.name(), port.state,
                        port.link_layer, port.rate, offer->mtu, port.gid, offer->address)};
  }
  const Obstacle obstacle = why_unused(port);
  return {if_unused, "device",
          fmt::format("{} ({}) is not usable: {}", port.name(), port.link_layer, obstacle.cause),
          obstacle.cure};
}

}  // namespace

std::vector<Port> read_ports() {
  std::vector<Port> ports;
  for (const fs::path& device : entries_of("/sys/class/infiniband")) {
    if (!is_allowed(device.filename())) continue;
    for (const fs::path& port : entries_of(device / "ports"))
      ports.push_back(read_port(device, port));
  }
  return ports;
}

// Many hosts have a port to spare. But where no port works, a job on several hosts is lost.
Findings check_ports(const std::vector<Port>& ports, const Survey& survey) {
  const bool has_nic = !survey.offers.empty() && survey.offers[0].device != kSoftDevice;
  Findings findings;
  for (const Port& port : ports) {
    findings.push_back(judge_port(port, survey, has_nic ? Level::kNote : Level::kProblem));
  }
  if (survey.offers.empty()) {
    findings.push_back({Level::kProblem, "device", "weft offers no device",
                        survey.warnings.empty() ? "Bring up loopback: ip link set lo up."
                                                : "See the warnings above. Even soft0 needs an "
                                                  "interface that is up, such as loopback."});
  } else if (!has_nic) {
    findings.push_back(
        {Level::kNote, "device",
         "there is only soft0, weft's software device: a job must stay on this host",
         "To reach other hosts, fit an RDMA NIC and install rdma-core. To try weft on plain "
         "Ethernet: rdma link add rxe0 type rxe netdev NAME."});
  }
  return findings;
}

}  // namespace weft::tools::doctor
