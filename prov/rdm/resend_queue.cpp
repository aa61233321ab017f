#include "prov/rdm/resend_queue.hpp"

namespace weft::rdm {

// The keys that an RTS names have died with its link.
size_t ResendQueue::take_back(Packets unconfirmed, size_t most) {
  decltype(packets_) taken;
  for (auto packet = unconfirmed.rbegin(); packet != unconfirmed.rend() && taken.size() < most;
       ++packet) {
    Header header = Header::of(*packet);
    if (!is_numbered(header.op)) continue;
    header.credits = 0;
    if (header.op == Op::kRts) header.flags = Header::without_keys(header.flags);
    header.write_to(packet->data());
    taken.push_front(std::move(*packet));
  }
  const size_t count = taken.size();
  packets_.splice(packets_.begin(), taken);
  return count;
}

Packet ResendQueue::front(iovec& payload) const noexcept {
  const std::vector<std::byte>& packet = packets_.front();
  payload = make_iov(packet.data() + sizeof(Header), packet.size() - sizeof(Header));
  return {Header::of(packet), {&payload, 1}, payload.iov_len};
}

void ResendQueue::make_void(size_t index) noexcept {
  Header{.op = Op::kVoid}.write_to(std::next(packets_.begin(), std::ptrdiff_t(index))->data());
}

std::pair<size_t, uint64_t> ResendQueue::reported_sends() const noexcept {
  size_t count = 0;
  uint64_t flags = FI_SEND;
  for (const std::vector<std::byte>& packet : packets_) {
    const Header header = Header::of(packet);
    if (header.op != Op::kEager || (header.flags & (Header::kWantsAck | Header::kNotReported)) != 0)
      continue;
    if (count++ == 0) flags |= (header.flags & Header::kTagged) != 0 ? FI_TAGGED : FI_MSG;
  }
  return {count, flags};
}

void append_packet(std::vector<std::byte>& handover, const Header& header, Iovs payload) {
  const uint64_t size = sizeof header + total_size(payload);
  const size_t start = handover.size();
  handover.resize(start + sizeof size + size);
  std::memcpy(&handover[start], &size, sizeof size);
  header.write_to(&handover[start + sizeof size]);
  gather(handover.data() + start + sizeof size + sizeof header, payload);
}

std::optional<Bytes> take_first_packet(Bytes& handover) noexcept {
  uint64_t size = 0;
  if (handover.size() < sizeof size) return {};
  std::memcpy(&size, handover.data(), sizeof size);
  const Bytes rest = handover.subspan(sizeof size);
  if (size > rest.size()) return {};
  handover = rest.subspan(size);
  return rest.first(size);
}

}  // namespace weft::rdm
