#pragma once

#include "core/progress.hpp"
#include "prov/rdm/operation.hpp"

namespace weft::rdm {

// An FI_MULTI_RECV buffer, which keeps its state in fields of its context that it has no other use
// for. Each message gets a receive of its own, over the next part of the buffer. Once the buffer is
// no longer posted, the last of those to end releases it.
class MultiReceive {
 public:
  explicit MultiReceive(Context& buffer) noexcept : buffer_(buffer) {}

  void start(size_t least_left) noexcept {
    buffer_.kind = OpKind::kMultiReceive;
    open_parts() = 0;
    minimum() = std::max<size_t>(least_left, 1);
  }

  // Changes nothing if it throws.
  Context& take_part(Held& held, size_t message_size) {
    const iovec part{static_cast<std::byte*>(buffer_.iov[0].iov_base) + used(),
                     std::min(message_size, buffer_.capacity - used())};
    std::unique_ptr<hmem::Buffers> device = buffer_.device ? buffer_.device->clone() : nullptr;
    Context& receive = held.alloc_context(
        {.iovs = {&part, 1}, .user = buffer_.user, .flags = buffer_.flags & ~FI_MULTI_RECV});
    receive.kind = OpKind::kReceive;
    receive.device = std::move(device);
    receive.whole = &buffer_;
    used() += part.iov_len;
    ++open_parts();
    return receive;
  }
  void end_part() noexcept { --open_parts(); }

  bool is_spent() noexcept { return buffer_.capacity - used() < minimum(); }
  bool can_be_released() noexcept { return open_parts() == 0 && !buffer_.linked(); }
  // Turns the context into the entry that releases the buffer.
  void describe_release() noexcept {
    if (buffer_.status == Status::kOk) buffer_.flags = FI_MULTI_RECV | FI_COMPLETION;
    used() = minimum() = 0;
  }

 private:
  size_t& used() noexcept { return buffer_.received; }
  uint32_t& open_parts() noexcept { return buffer_.id; }
  uint64_t& minimum() noexcept { return buffer_.data; }

  Context& buffer_;
};

}  // namespace weft::rdm
