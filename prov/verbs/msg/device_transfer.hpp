#pragma once

#include "core/hmem/transfer.hpp"
#include "prov/verbs/msg/buffers.hpp"

namespace weft::verbs::msg {

// Turns a call that has device memory into one that a MSG endpoint can post like any other. Where
// the NIC reaches the memory, each buffer gets a descriptor with its key. Otherwise a bounce buffer
// takes the place of them all, as the peer has to see one work request.
class DeviceTransfer final : public Attachment {
 public:
  // `post` is given the call, with or without device memory, and on success has put an operation at
  // the back of `posted`.
  template <class Fn>
  static Status post(Domain& domain, hmem::Means means, Transfer transfer, const Access* access,
                     size_t iov_limit, List<Context>& posted, Fn post) {
    std::unique_ptr<hmem::Buffers> device;
    hmem::find_buffers(*domain.device_memory(), means, transfer, access, device);
    if (!device) return post(transfer, access);
    if (transfer.iovs.size() > iov_limit) return refuse_iov_count(transfer, iov_limit);
    auto made = std::make_unique<DeviceTransfer>(domain, transfer, access, iov_limit);
    Status status = made->device_->status();
    if (status == Status::kOk) status = post(made->transfer_, &made->access_);
    if (status != Status::kOk) return status;
    made->registrations_ = std::move(posted.back().attachment);
    posted.back().attachment = std::move(made);
    return status;
  }

  DeviceTransfer(Domain& domain, const Transfer& transfer, const Access* access, size_t iov_limit);
  void on_end(Context& operation) noexcept override;

 private:
  bool go_direct(Domain& domain, const Transfer& transfer, size_t iov_limit);
  void bounce(Domain& domain, const Transfer& transfer);
  void bounce_atomic(const Transfer& transfer);
  void add(const iovec& buffer, void* descriptor) noexcept;

  std::unique_ptr<hmem::Buffers> device_;
  SmallVector<iovec> destination_;  // the application's buffers that the operation fills
  Bytes bounced_;                   // what stands for the first bytes of those
  BounceBuffers::Lease bounce_;
  std::array<uint64_t, 3> words_{};  // of an atomic
  std::unique_ptr<Attachment> registrations_;

  // The call that is posted.
  Transfer transfer_;
  Access access_;
  SmallVector<iovec> buffers_;
  std::array<void*, kIovLimit> descriptors_{};
  std::array<Descriptor, kIovLimit> keys_;
};

}  // namespace weft::verbs::msg
