#pragma once

#include "prov/verbs/domain.hpp"

namespace weft::verbs::msg {

// The scatter-gather list of a transfer. Empty buffers are left out, since some devices read a
// length of zero as 2 GiB.
class Buffers {
 public:
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;

  // For data that is sent inline. It has one element, as some drivers garble any more.
  explicit Buffers(Iovs iovs) noexcept;
  // Keys come from the descriptors. A buffer without one is registered with `access`.
  Buffers(const Domain& domain, const Transfer& transfer, int access);

  size_t size() const noexcept {
    size_t size = 0;
    for (size_t i = 0; i < count_; ++i) size += sges_[i].length;
    return size;
  }
  // Appends a whole region, unless there are `most` elements already.
  void append(const ibv_mr& region, size_t most) noexcept;

  template <class Request>
  void attach_to(Request& request) noexcept {
    if (count_ == 0) sges_[0] = {};  // Intel's driver reads it all the same
    request.sg_list = sges_.data();
    request.num_sge = static_cast<int>(count_);
  }

  // Null unless something was registered. It must last until the operation ends.
  std::unique_ptr<Registrations> registrations;

 private:
  void add(const void* address, size_t size, uint32_t key) noexcept {
    sges_[count_++] = {reinterpret_cast<uintptr_t>(address), static_cast<uint32_t>(size), key};
  }

  std::array<ibv_sge, kIovLimit> sges_;
  size_t count_ = 0;
  std::array<std::byte, Device::kMostInline> joined_;
};

inline Status refuse_iov_count(const Transfer& transfer, size_t limit) {
  return Log().refuse(Status::kInvalid, "%zu buffers exceed the iov_limit of %zu",
                      transfer.iovs.size(), limit);
}

}  // namespace weft::verbs::msg
