#include "prov/verbs/msg/buffers.hpp"

#include "prov/verbs/mr.hpp"

namespace weft::verbs::msg {

Buffers::Buffers(Iovs iovs) noexcept {
  for (const iovec& iov : iovs) {
    if (iov.iov_len != 0) add(iov, 0);
  }
}

// Without FI_MR_LOCAL the descriptors must be ignored, because the application may pass anything.
Buffers::Buffers(const Domain& domain, const Transfer& transfer, int access) {
  void** descriptors = domain.registers_locally() ? transfer.descriptors : nullptr;
  for (size_t i = 0; i < transfer.iovs.size(); ++i) {
    const iovec& iov = transfer.iovs[i];
    // A null receive buffer has no room, whatever its length. libfabric's own tests post such.
    if (iov.iov_len == 0 || (iov.iov_base == nullptr && (transfer.flags & FI_RECV) != 0)) continue;
    if (descriptors != nullptr && descriptors[i] != nullptr) {
      add(iov, Mr::local_key(descriptors[i]));
      continue;
    }
    if (!registrations) registrations = std::make_unique<Registrations>();
    registrations->regions[i] = domain.protection().pin(iov, access);
    add(iov, registrations->regions[i]->lkey);
  }
}

// The length is cut to the largest message of any device. Only a receive buffer can be longer than
// that, and no message could reach the rest of it.
void Buffers::add(const iovec& iov, uint32_t key) noexcept {
  constexpr size_t kLargest = size_t{1} << 31;
  sges_[count_++] = {reinterpret_cast<uintptr_t>(iov.iov_base),
                     static_cast<uint32_t>(std::min(iov.iov_len, kLargest)), key};
}

}  // namespace weft::verbs::msg
