#pragma once

#include <list>

#include "prov/rdm/channel.hpp"

namespace weft::rdm {

// The numbered packets that closed links may not have delivered, in order.
class ResendQueue {
 public:
  bool empty() const noexcept { return packets_.empty(); }
  size_t size() const noexcept { return packets_.size(); }
  const std::list<std::vector<std::byte>>& all() const noexcept { return packets_; }

  // Puts the last `most` of a link's numbered packets in front, and returns how many those were.
  // It changes nothing if it throws.
  size_t take_back(Packets unconfirmed, size_t most);
  // Its payload is valid until pop().
  Packet front(iovec& payload) const noexcept;
  void pop() noexcept { packets_.pop_front(); }
  // Has a packet arrive as one that means nothing.
  void make_void(size_t index) noexcept;
  // Of the messages whose sends were reported when they were posted: how many, and the flags of an
  // entry about them.
  std::pair<size_t, uint64_t> reported_sends() const noexcept;

 private:
  std::list<std::vector<std::byte>> packets_;
};

// A handover is the rest of a closing endpoint's packets to one peer, each behind its length.
void append_packet(std::vector<std::byte>& handover, const Header& header, Iovs payload = {});
// Removes the first packet and returns it. Nothing at the end, or if the rest is malformed.
std::optional<Bytes> take_first_packet(Bytes& handover) noexcept;

}  // namespace weft::rdm
