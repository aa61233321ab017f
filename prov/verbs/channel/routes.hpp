#pragma once

#include <span>
#include <vector>

#include "prov/verbs/port_choice.hpp"

namespace weft::verbs::channel {

// A port of a peer's, with the address at which the peer listens there.
struct FarPort {
  Address address;
  uint16_t gigabits = 0;
  Role role = Role::kStripes;
};

// A pair of ports. Ours is known by its place among the domain's.
struct Route {
  bool operator==(const Route& other) const noexcept {
    return port == other.port && to == other.to;
  }
  bool meets(const Route& other) const noexcept { return port == other.port || to == other.to; }

  Address to;
  uint8_t port = 0;
};

// The pairs that are likely to work, best first, of those whose ports both have this role or a
// better one. Ports on one subnet reach each other. Only if there are none may there be a router.
std::vector<Route> routes_between(std::span<const ChosenPort> ours, std::span<const FarPort> theirs,
                                  Role least);

// An endpoint's ports on the wire. The reply to a request has room for this many bytes of them.
inline constexpr size_t kMostIntroductionBytes = 124;
std::vector<std::byte> write_introduction(std::span<const FarPort> ports);
// It leaves out what makes no sense, and any address that would lead back to this host, unless
// `name` does.
std::vector<FarPort> read_introduction(Bytes bytes, const Address& name,
                                       std::span<const ChosenPort> ours);

}  // namespace weft::verbs::channel
