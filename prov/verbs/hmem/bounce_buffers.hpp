#pragma once

#include <bit>
#include <map>

#include "core/log.hpp"
#include "prov/verbs/descriptor.hpp"
#include "prov/verbs/protection_domain.hpp"

namespace weft::verbs {

// Registered host memory that stands in for device memory in the work requests of MSG endpoints.
// It is under the domain's lock.
class BounceBuffers {
 public:
  struct Buffer {
    Buffer(const ProtectionDomain& protection, size_t size)
        : memory(size),
          region(protection.register_memory(memory.data(), size, IBV_ACCESS_LOCAL_WRITE)),
          descriptor{region->lkey} {}

    Mapping memory;
    Handle<ibv_mr> region;
    Descriptor descriptor;
  };
  struct GiveBack {
    void operator()(Buffer* buffer) const noexcept { to->give(std::unique_ptr<Buffer>(buffer)); }
    BounceBuffers* to;
  };
  using Lease = std::unique_ptr<Buffer, GiveBack>;

  explicit BounceBuffers(const ProtectionDomain& protection) noexcept : protection_(protection) {}

  Lease take(size_t least) {
    const size_t size = least <= kMostSpare ? std::bit_ceil(std::max(least, kSmallest)) : least;
    auto spare = spare_.extract(size);
    if (!spare) return {new Buffer(protection_, size), {this}};
    spare_bytes_ -= size;
    return {spare.mapped().release(), {this}};
  }

 private:
  static constexpr size_t kSmallest = 4096;
  static constexpr size_t kMostSpare = 16 << 20;

  void give(std::unique_ptr<Buffer> buffer) noexcept {
    const size_t size = buffer->memory.size();
    if (spare_bytes_ + size > kMostSpare) return;
    if (attempt([&] { spare_.emplace(size, std::move(buffer)); }) == Status::kOk)
      spare_bytes_ += size;
  }

  const ProtectionDomain& protection_;
  std::multimap<size_t, std::unique_ptr<Buffer>> spare_;
  size_t spare_bytes_ = 0;
};

}  // namespace weft::verbs
