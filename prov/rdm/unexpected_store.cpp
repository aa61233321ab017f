#include "prov/rdm/unexpected_store.hpp"

namespace weft::rdm {
namespace {

// With the allocator's and the hash table's share.
size_t cost_of(const UnexpectedMessage& message) noexcept { return message.size + 96; }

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
  return *message;
}

void UnexpectedStore::hold_back_if_flooding(Association& from) {
  if (!is_flooding(from.source())) return;
  from.flow().withhold_credit();
  if (!from.inbound->linked()) held_back_.push_back(*from.inbound);
  if (std::exchange(has_warned_, true)) return;
  Log().warn(
      "unexpected messages exceed FI_WEFT_UNEXPECTED_MEGABYTES=%zu: senders such as %s are "
      "held back until theirs are received",
      cap_ >> 20, from.flow().peer().text().c_str());
}

void UnexpectedStore::release(UnexpectedMessage& message) noexcept {
  Inbound& inbound = message.inbound();
  const bool was_full = bytes_ > cap_;
  const bool was_flooding = is_flooding(*inbound.peer);
  bytes_ -= cost_of(message);
  inbound.peer->unexpected_bytes -= cost_of(message);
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
