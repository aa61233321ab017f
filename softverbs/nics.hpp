#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <atomic>
#include <span>

#include "util/subnet.hpp"

namespace weft::softverbs {

// A device beside soft0, which SOFTVERBS_NICS asks for. It has one address, and reaches only that
// address's subnet.
struct Nic {
  Subnet subnet;
  uint32_t gigabits = 0;
  uint8_t width = 0;  // the same, in the codes of ibv_port_attr
  uint8_t speed = 0;
  int numa_node = -1;
  // When it will have carried what it has been given, outward and inward, in nanoseconds.
  mutable std::array<std::atomic<int64_t>, 2> free_at{};
};

inline constexpr size_t kMostNics = 8;

// The variable is read once. If it is unusable, the second says why, and there is no device.
std::span<const Nic> nics() noexcept;
const char* nics_problem() noexcept;

// Number 0 is soft0, and the NICs follow. As in librdmacm, a context lasts as long as the process.
ibv_context* context_of(size_t number) noexcept;
// Null for soft0.
const Nic* nic_of(const ibv_context* context) noexcept;
// The device that has this address. Any that is no NIC's is soft0's.
ibv_context* context_at(const Address& address) noexcept;

}  // namespace weft::softverbs
