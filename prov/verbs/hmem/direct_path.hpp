#pragma once

#include "prov/verbs/interfaces.hpp"

namespace weft::verbs {

// The ways in which a port's NIC can register device memory. Only a try shows whether a GPU agrees.
struct DirectPath {
  // It is found out on first use, and a port that has none says why in the log.
  static DirectPath of(const Interface& port);
  bool exists() const noexcept { return dmabufs || peer_memory; }

  bool dmabufs = false;
  bool peer_memory = false;
};

// Whether any device memory could be used on this port. Without a runtime that takes FI_MR_DMABUF,
// which came with version 1.20 of the API.
bool can_use_device_memory(const Interface& port, uint32_t api_version);

}  // namespace weft::verbs
