#pragma once

#include "core/hmem/memory.hpp"
#include "prov/rdm/wire.hpp"

namespace weft::rdm {

// Carries out the requests of one served operation on device memory. A copy costs far more than a
// packet, so it makes one for each stage's worth. The region is touched only during the calls,
// which throw if a copy fails.
class DeviceTarget {
 public:
  DeviceTarget(hmem::Memory& memory, hmem::Means means)
      : memory_(memory), means_(means), stage_(memory.stages().take()) {}

  // `target` is where the request's segment starts in the region. False for a request with a share
  // that cannot be used.
  bool apply(const Request& request, hmem::Region& region, std::byte* target,
             const std::byte* operands, std::byte* result);

 private:
  void write(hmem::Region& region, std::byte* to, Bytes data, bool is_last);
  void read(hmem::Region& region, std::byte* from, size_t ahead, std::span<std::byte> to);
  void copy(hmem::Region& region, hmem::Way way);

  hmem::Memory& memory_;
  hmem::Means means_;
  hmem::Stages::Lease stage_;
  std::byte* start_ = nullptr;  // on the device, of what the stage holds
  size_t held_ = 0;
};

}  // namespace weft::rdm
