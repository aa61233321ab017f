#include "prov/rdm/unexpected_store.hpp"

namespace weft::rdm {
namespace {

constexpr size_t kOverhead = 96;  // with the allocator's and the hash table's share

size_t cost_of(const UnexpectedMessage& message) noexcept { return message.size + kOverhead; }

void drop_if_unused(Inbound* inbound) noexcept {
  if (inbound->association == nullptr && inbound->messages == 0) delete inbound;
}

}  // namespace

void UnexpectedStore::set_cap(size_t megabytes) noexcept {
  cap_ = megabytes << 20;
  allowance_ = std::max<size_t>(cap_ / 1024, 64 << 10);
}

UnexpectedMessage& UnexpectedStore::copy(Association& from, const Header& header, Bytes payload) {
  if (from.inbound == nullptr) from.inbound = new Inbound(from.source(), from.reporter(), from);
  Inbound& inbound = *from.inbound;
  auto* message =
      new (blocks_.allocate(sizeof(UnexpectedMessage) + payload.size())) UnexpectedMessage;
  message->sender = &inbound;
  message->tag = header.tag;
  message->data = header.data;
  message->id = header.id;
  message->size = payload.size() & 0x7FFFFF;
  message->is_rts = header.op == Op::kRts;
  message->flags = header.flags;
  copy_bytes(message + 1, payload.data(), payload.size());
  ++inbound.messages;
  inbound.awaiting_verdict += message->awaits_verdict() ? 1 : 0;
  inbound.peer->unexpected_bytes += cost_of(*message);
  bytes_ += cost_of(*message);
  header_bytes_ += message->is_rts != 0 ? cost_of(*message) : 0;
  return *message;
}

// What was on its way before the sender heard must not stop it.
bool UnexpectedStore::must_stop(const Inbound& inbound) const noexcept {
  constexpr size_t kLeastForHeaders = 256 << 20;
  const LinkLimits& limits = inbound.association->flow().limits();
  const size_t under_way = limits.receive_credits * (limits.largest_payload() + kOverhead);
  return inbound.excess > std::max(under_way, allowance_) ||
         header_bytes_ > std::max(cap_, kLeastForHeaders);
}

void UnexpectedStore::hold_back_if_flooding(const UnexpectedMessage& message) {
  Inbound& inbound = message.inbound();
  Association& from = *inbound.association;
  if (!is_flooding(from.source())) return;
  if (!inbound.linked()) held_back_.push_back(inbound);
  from.throttle_peer(true);
  inbound.excess += message.is_rts == 0 ? cost_of(message) : 0;
  if (must_stop(inbound)) from.flow().withhold_credit();
  if (std::exchange(has_warned_, true)) return;
  Log().warn(
      "unexpected messages exceed FI_WEFT_UNEXPECTED_MEGABYTES=%zu: senders such as %s "
      "keep their further messages until those are received",
      cap_ >> 20, from.flow().peer().text().c_str());
}

void UnexpectedStore::release(UnexpectedMessage& message) noexcept {
  Inbound& inbound = message.inbound();
  const bool was_full = bytes_ > cap_;
  const bool was_flooding = is_flooding(*inbound.peer);
  bytes_ -= cost_of(message);
  inbound.peer->unexpected_bytes -= cost_of(message);
  size_t& share = message.is_rts != 0 ? header_bytes_ : inbound.excess;
  share -= std::min(share, cost_of(message));
  if (inbound.linked() && inbound.association->flow().withholds_credits() && !must_stop(inbound))
    inbound.association->flow().restore_credits();
  if (was_full && (bytes_ <= cap_ || (was_flooding && !is_flooding(*inbound.peer))))
    resume_senders();
  inbound.awaiting_verdict -= message.awaits_verdict() ? 1 : 0;
  --inbound.messages;
  blocks_.release(&message, sizeof(UnexpectedMessage) + message.size);
  drop_if_unused(&inbound);
}

void UnexpectedStore::resume_senders() noexcept {
  for (Inbound& inbound : held_back_) {
    if (is_flooding(*inbound.peer)) continue;
    held_back_.remove(inbound);
    inbound.excess = 0;
    inbound.association->throttle_peer(false);
    inbound.association->flow().restore_credits();
  }
}

void UnexpectedStore::forget(Association& association) noexcept {
  Inbound* inbound = std::exchange(association.inbound, nullptr);
  if (inbound == nullptr) return;
  if (inbound->linked()) List<Inbound>::remove(*inbound);
  inbound->association = nullptr;
  drop_if_unused(inbound);
}

}  // namespace weft::rdm
