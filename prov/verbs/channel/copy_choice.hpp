#pragma once

#include "prov/verbs/protection_domain.hpp"

// A registration that serves one transfer may cost more than copying the data through the rail's
// buffers, in a pipeline of packets. These two choose, for the buffers of one operation.
namespace weft::verbs::channel {

inline ProtectionDomain::OnMiss on_miss_for(const ProtectionDomain& protection, Iovs buffers,
                                            int rights) noexcept {
  return !protection.always_caches(rights) && protection.prefers_copy(buffers)
             ? ProtectionDomain::OnMiss::kRegisterToKeep
             : ProtectionDomain::OnMiss::kRegister;
}

// For buffers that the cache does not have. A bad one would crash the copy, so it is left to fail
// in its registration. Kernels before 5.14 show only whether it is mapped.
inline bool is_better_copied(const ProtectionDomain& protection, Iovs buffers,
                             bool writable) noexcept {
  return protection.prefers_copy(buffers) && std::ranges::all_of(buffers, [&](const iovec& buffer) {
           const Range range = Range::of(buffer.iov_base, buffer.iov_len);
           return buffer.iov_len == 0 || range.populate(writable) ||
                  (!Range().populate(writable) &&
                   msync(range.pages().data(), range.pages().size(), MS_ASYNC) == 0);
         });
}

}  // namespace weft::verbs::channel
