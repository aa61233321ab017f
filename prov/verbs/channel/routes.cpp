#include "prov/verbs/channel/routes.hpp"

#include <algorithm>
#include <tuple>

namespace weft::verbs::channel {
namespace {

// The host's part of the address follows it.
struct Entry {
  uint16_t port;
  uint16_t gigabits : 14;
  uint16_t role : 2;
};

}  // namespace

// Among equals, each is followed by one that has another port at both ends.
std::vector<Route> routes_between(std::span<const ChosenPort> ours, std::span<const FarPort> theirs,
                                  Role least) {
  using Rank = std::tuple<Role, int, size_t, size_t>;
  std::vector<std::pair<Rank, Route>> ranked;
  for (const bool routed : {false, true}) {
    for (size_t i = 0; i < ours.size(); ++i) {
      const Interface& own = ours[i].interface;
      for (size_t j = 0; j < theirs.size(); ++j) {
        if (!routed && !own.subnet().contains(theirs[j].address)) continue;
        const int speed = std::min<int>(own.device->gigabits(), theirs[j].gigabits);
        const size_t diagonal = (j + ours.size() * theirs.size() - i) % theirs.size();
        ranked.push_back({{std::max(ours[i].role, theirs[j].role), -speed, diagonal, i},
                          {theirs[j].address, static_cast<uint8_t>(i)}});
      }
    }
    if (!ranked.empty()) break;
  }
  std::ranges::sort(ranked, {}, &std::pair<Rank, Route>::first);
  std::vector<Route> routes;
  for (const auto& [rank, route] : ranked) {
    if (std::get<Role>(rank) <= least) routes.push_back(route);
  }
  return routes;
}

std::vector<std::byte> write_introduction(std::span<const FarPort> ports) {
  std::vector<std::byte> bytes;
  for (const FarPort& port : ports) {
    const Bytes host = port.address.host();
    if (bytes.size() + sizeof(Entry) + host.size() > kMostIntroductionBytes) break;
    Entry entry{.port = port.address.port()};
    entry.gigabits = port.gigabits & 0x3FFFU;
    entry.role = static_cast<unsigned>(port.role) & 3U;
    for (const Bytes part : {bytes_of(entry), host})
      bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

// Hosts often have the same private address on a port that leads nowhere.
std::vector<FarPort> read_introduction(Bytes bytes, const Address& name,
                                       std::span<const ChosenPort> ours) {
  const auto is_ours = [&](const Address& address) {
    return std::ranges::any_of(
        ours, [&](const ChosenPort& port) { return port.interface.address.same_host(address); });
  };
  const size_t size = sizeof(Entry) + name.host().size();
  std::vector<FarPort> ports;
  bytes = bytes.first(std::min(bytes.size(), kMostIntroductionBytes));
  for (Entry entry{}; bytes.size() >= size; bytes = bytes.subspan(size)) {
    std::memcpy(&entry, bytes.data(), sizeof entry);
    const Address address = Address::from_host(bytes.first(size).subspan(sizeof entry), entry.port);
    if (entry.port != 0 && !address.is_wildcard() && (!is_ours(address) || is_ours(name)))
      ports.push_back({address, entry.gigabits, std::min(Role(entry.role), Role::kReach)});
  }
  return ports;
}

}  // namespace weft::verbs::channel
