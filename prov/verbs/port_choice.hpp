#pragma once

#include "prov/verbs/interfaces.hpp"

namespace weft::verbs {

// What the RDM endpoints of a domain use a port for. Each role includes those after it.
enum class Role : uint8_t {
  kStripes,   // a share of each large transfer
  kFailover,  // an association whose port has failed
  kReach,     // a peer that no other port reaches
};

struct ChosenPort {
  Interface interface;
  Role role = Role::kStripes;
};

inline constexpr size_t kMostPorts = 15;

// The ports of a domain, starting with its own. It logs each, with the reason for its role.
std::vector<ChosenPort> choose_ports(const Interface& own, const Settings& settings);

}  // namespace weft::verbs
