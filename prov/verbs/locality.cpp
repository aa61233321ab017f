#include "prov/verbs/locality.hpp"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

namespace weft::verbs {
namespace {

constexpr unsigned kLocal = 10;
constexpr unsigned kFarthest = 255;

std::ifstream open_node_file(const std::string& name) {
  return std::ifstream("/sys/devices/system/node/" + name);
}

// Of a list such as 0-3,8.
std::vector<unsigned> numbers_in(std::ifstream list) {
  std::vector<unsigned> numbers;
  for (unsigned first = 0; list >> first; list.ignore()) {
    unsigned last = first;
    if (list.peek() == '-') list.ignore() >> last;
    while (first <= last) numbers.push_back(first++);
  }
  return numbers;
}

}  // namespace

int numa_node_of(const Device& device) {
  if (device.host_only) return soft_placement(device.context).numa_node;
  int node = -1;
  std::ifstream file(std::string(device.context->device->ibdev_path) + "/device/numa_node");
  return file >> node ? node : -1;
}

// A device's real path is /sys/devices/HOST BRIDGE/ROOT PORT/...
unsigned distance_between(const Device& device, const std::string& pci_address) {
  namespace fs = std::filesystem;
  constexpr ptrdiff_t kPartsToRootPort = 5;
  std::error_code absent;
  const fs::path other = fs::canonical("/sys/bus/pci/devices/" + pci_address, absent);
  const fs::path own =
      device.host_only
          ? fs::path()
          : fs::canonical(fs::path(device.context->device->ibdev_path) / "device", absent);
  if (std::distance(own.begin(), std::ranges::mismatch(own, other).in1) >= kPartsToRootPort)
    return 0;
  int node = -1;
  return std::ifstream(other / "numa_node") >> node && node == numa_node_of(device) ? 1 : 2;
}

unsigned distance_to(int numa_node) {
  cpu_set_t allowed;
  if (numa_node < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kLocal;
  const auto is_allowed = [&](unsigned cpu) { return CPU_ISSET(cpu, &allowed); };
  std::ifstream distances = open_node_file("node" + std::to_string(numa_node) + "/distance");
  unsigned least = kFarthest;
  for (const unsigned node : numbers_in(open_node_file("online"))) {
    unsigned distance = 0;
    if (!(distances >> distance)) break;
    const auto cpus = numbers_in(open_node_file("node" + std::to_string(node) + "/cpulist"));
    if (std::ranges::any_of(cpus, is_allowed)) least = std::min(least, distance);
  }
  return least;
}

}  // namespace weft::verbs
