#pragma once

#include "prov/verbs/domain.hpp"

namespace weft::verbs::msg {

// The scatter-gather list of a transfer. Empty buffers are left out, since some devices read a
// length of zero as 2 GiB.
class Buffers {
 public:
  // Makes a list without keys, for data that is sent inline.
  explicit Buffers(Iovs iovs) noexcept;
  // Keys come from the descriptors. A buffer without one is registered with `access`.
  Buffers(const Domain& domain, const Transfer& transfer, int access);

  template <class Request>
  void attach_to(Request& request) noexcept {
    request.sg_list = sges_.data();
    request.num_sge = count_;
  }

  // Null unless something was registered. It must last until the operation ends.
  std::unique_ptr<Registrations> registrations;

 private:
  void add(const iovec& iov, uint32_t key) noexcept;

  std::array<ibv_sge, kIovLimit> sges_;
  int count_ = 0;
};

}  // namespace weft::verbs::msg
