#include "prov/verbs/msg/device_transfer.hpp"

#include "prov/verbs/msg/relay.hpp"

namespace weft::verbs::msg {
namespace {

// mlx5 leaves a message of up to this size in its completion, for the CPU to copy.
constexpr size_t kScatteredSize = 64;

}  // namespace

DeviceTransfer::DeviceTransfer(Domain& domain, const Transfer& transfer, const Access* access,
                               size_t iov_limit)
    : device_(std::move(*transfer.device)),
      transfer_(transfer),
      access_(access != nullptr ? *access : Access()) {
  if ((transfer.flags & FI_ATOMIC) != 0) {
    bounce_atomic(transfer);
  } else {
    destination_ = slice(transfer.iovs, 0, SIZE_MAX);
    if ((access != nullptr && Relay::carries(transfer, *access)) ||
        !go_direct(domain, transfer, iov_limit))
      bounce(domain, transfer);
  }
  transfer_.iovs = buffers_.all();
  transfer_.descriptors = descriptors_.data();
  transfer_.device = nullptr;
}

void DeviceTransfer::add(const iovec& buffer, void* descriptor) noexcept {
  descriptors_[buffers_.count] = descriptor;
  buffers_.push(buffer);
}

// What is sent inline is the CPU's work, and so are the first bytes of a receive.
bool DeviceTransfer::go_direct(Domain& domain, const Transfer& transfer, size_t iov_limit) {
  const ProtectionDomain& port = domain.protection();
  const size_t size = total_size(transfer.iovs);
  size_t head = (transfer.flags & FI_RECV) != 0 ? kScatteredSize : 0;
  const size_t least = (transfer.flags & (FI_SEND | FI_WRITE)) != 0 ? port.device.max_inline : head;
  if (size <= least || (head != 0 && slice(transfer.iovs, head, size).count >= iov_limit))
    return false;
  if (head != 0) {
    bounce_ = domain.bounce_buffers().take(head);
    bounced_ = {bounce_->memory.data(), head};
    add({bounce_->memory.data(), head}, &bounce_->descriptor);
  }
  for (size_t i = 0; i < transfer.iovs.size(); ++i) {
    const iovec part = slice(transfer.iovs.subspan(i, 1), head, size).items[0];
    const bool is_left = transfer.iovs[i].iov_len > head;
    head -= std::min(head, transfer.iovs[i].iov_len);
    if (!is_left) continue;
    if (device_->region_of(part) == nullptr) {
      add(part, transfer.descriptors != nullptr ? transfer.descriptors[i] : nullptr);
      continue;
    }
    const auto key = DeviceRegion::key_for(*device_, part, port, DeviceRegion::Use::kLocal);
    if (!key) return buffers_ = {}, false;
    keys_[i].local_key = *key;
    add(part, &keys_[i]);
  }
  return true;
}

// A size beyond the limit is left for the endpoint to refuse. On iWARP the target of a read needs
// rights that must not outlast it.
void DeviceTransfer::bounce(Domain& domain, const Transfer& transfer) {
  const Device& nic = domain.protection().device;
  const size_t size = total_size(transfer.iovs);
  if (size > nic.max_message && (transfer.flags & FI_RECV) == 0)
    return add({nullptr, size}, nullptr);
  const size_t room = std::min<size_t>(size, nic.max_message);
  bounce_ = domain.bounce_buffers().take(room);
  bounced_ = {bounce_->memory.data(), room};
  const bool lacks_rights = nic.iwarp && (transfer.flags & FI_READ) != 0;
  add({bounce_->memory.data(), room}, lacks_rights ? nullptr : &bounce_->descriptor);
  if ((transfer.flags & (FI_SEND | FI_WRITE)) != 0)
    device_->read(transfer.iovs, room, bounce_->memory.data());
}

void DeviceTransfer::bounce_atomic(const Transfer& transfer) {
  const auto stand_in = [this](Iovs list, size_t word, bool reads) {
    const iovec copy{&words_[word], std::min(total_size(list), sizeof(uint64_t))};
    if (reads) device_->read(list, copy.iov_len, static_cast<std::byte*>(copy.iov_base));
    return SmallVector<iovec>{{copy}, 1};
  };
  destination_ = access_.result;
  bounced_ = bytes_of(words_[2]);
  buffers_ = stand_in(transfer.iovs, 0, true);
  access_.compare = stand_in(access_.compare.all(), 1, true);
  access_.result = stand_in(access_.result.all(), 2, false);
}

void DeviceTransfer::on_end(Context& operation) noexcept {
  if (operation.status != Status::kOk || (operation.flags & (FI_RECV | FI_READ)) == 0) return;
  const size_t size = (operation.flags & FI_RECV) != 0
                          ? std::min(operation.received, operation.capacity)
                          : access_.size;
  device_->write(destination_.all(), 0, bounced_.first(std::min(size, bounced_.size())));
  device_->make_visible(destination_.all(), size);
  operation.status = device_->status();
}

}  // namespace weft::verbs::msg
