#pragma once

#include "prov/verbs/domain.hpp"

namespace weft::verbs::msg {

// A transfer's buffers as the device takes them. Empty ones are left out, since some devices read
// a length of zero as 2 GiB.
class Buffers {
 public:
  // For data that is sent inline, and needs no keys.
  explicit Buffers(Iovs iovs) noexcept;
  // Keys come from the descriptors. A buffer without one is registered with `access`.
  Buffers(const Domain& domain, const Transfer& transfer, int access);

  template <class Request>
  void put_in(Request& request) noexcept {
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
