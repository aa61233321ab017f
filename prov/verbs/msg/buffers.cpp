#include "prov/verbs/msg/buffers.hpp"

#include "prov/verbs/mr.hpp"

namespace weft::verbs::msg {

Buffers::Buffers(Iovs iovs) noexcept {
  const size_t size = total_size(iovs);
  if (size == 0) return;
  if (iovs.size() > 1) gather(joined_.data(), iovs);
  add(iovs.size() > 1 ? joined_.data() : iovs[0].iov_base, size, 0);
}

// Without FI_MR_LOCAL the descriptors must be ignored, because the application may pass anything.
Buffers::Buffers(const Domain& domain, const Transfer& transfer, int access) {
  void** descriptors = domain.registers_locally() ? transfer.descriptors : nullptr;
  for (size_t i = 0; i < transfer.iovs.size(); ++i) {
    const iovec& iov = transfer.iovs[i];
    // A null receive buffer has no room, whatever its length. libfabric's own tests post such.
    if (iov.iov_len == 0 || (iov.iov_base == nullptr && (transfer.flags & FI_RECV) != 0)) continue;
    // Only a receive buffer can be longer, and drivers misread a length of 2 GiB.
    const size_t size =
        std::min<size_t>({iov.iov_len, domain.protection().device.max_message, INT32_MAX});
    if (descriptors != nullptr && descriptors[i] != nullptr) {
      add(iov.iov_base, size, Descriptor::of(descriptors[i]).local_key);
      continue;
    }
    if (!registrations) registrations = std::make_unique<Registrations>();
    registrations->regions[i] = domain.protection().pin(iov, access);
    add(iov.iov_base, size, registrations->regions[i]->lkey);
  }
}

void Buffers::append(const ibv_mr& region, size_t most) noexcept {
  if (count_ < most) add(region.addr, region.length, region.lkey);
}

}  // namespace weft::verbs::msg
