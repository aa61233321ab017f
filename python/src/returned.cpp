#include "returned.hpp"

#include <algorithm>

namespace weft::python {
namespace {

// An unknown sender may be any.
bool may_be_from(const Completion& message, const Peer& peer) noexcept {
  if (!message.stranger.empty()) return message.stranger == peer.address;
  return message.source == peer.number || message.source == FI_ADDR_NOTAVAIL;
}

}  // namespace

void Returned::add(Message&& message) {
  const Order order(message.sequence, message.ticket);
  messages_.emplace(order, std::move(message));
}

std::optional<Returned::Entry> Returned::find(const Operation& receive) {
  if (messages_.empty()) return std::nullopt;
  const bool filled = receive.stage == Operation::Stage::kFilled && !receive.result.unmatched;
  const auto end = filled ? messages_.lower_bound({receive.result.sequence, receive.result.ticket})
                          : messages_.end();
  const auto found = std::find_if(messages_.begin(), end, [&](const auto& listed) {
    const Message& message = listed.second;
    return ((message.tag ^ receive.tag) & ~receive.ignored) == 0 &&
           (filled ? may_share_sender(message, receive.result)
                   : !receive.peer || may_be_from(message, *receive.peer));
  });
  return found == end ? std::nullopt : std::optional(found);
}

void Returned::estrange(const Peer& peer) {
  for (auto& listed : messages_) listed.second.estrange(peer);
}

// An unknown sender may be any. A stranger may have been added between the two.
bool Returned::may_share_sender(const Completion& one, const Completion& other) const {
  if (one.stranger.empty() && other.stranger.empty()) {
    return one.source == other.source || one.source == FI_ADDR_NOTAVAIL ||
           other.source == FI_ADDR_NOTAVAIL;
  }
  const std::string first = address_of(one);
  const std::string second = address_of(other);
  return first == second || first.empty() || second.empty();
}

// Empty if the sender is unknown.
std::string Returned::address_of(const Completion& message) const {
  if (!message.stranger.empty()) return message.stranger;
  const PeerPtr sender = peers_.look_up(message.source);
  return sender ? sender->address : "";
}

}  // namespace weft::python
