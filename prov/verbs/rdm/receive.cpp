// Posting receives, and filling them.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

// Null for any source. Nothing for an address that is not in the AV.
std::optional<const Peer*> Engine::source_of(const Transfer& transfer) {
  if (!directed_ || transfer.address == FI_ADDR_UNSPEC) return nullptr;
  const Peer* peer = peers_.find(transfer.address);
  return peer != nullptr ? std::optional(peer) : std::nullopt;
}

Status Engine::receive(Held& held, const Transfer& transfer) {
  const std::optional<const Peer*> source = source_of(transfer);
  if (!source) return Status::kInvalid;
  Context& receive = held.alloc_context(transfer);
  receive.source = *source;
  if (Parked* message = inbox_.find(receive)) {
    inbox_.remove(*message);
    deliver(held, receive, *message);
    return Status::kOk;
  }
  const Status status =
      attempt([&] { inbox_.posted((receive.flags & FI_TAGGED) != 0).add(receive); });
  if (status != Status::kOk) held.free_context(receive);
  return status;
}

// A receive that has met its message is past cancelling, and so is any send.
Status Engine::cancel(Held& held, const void* user) {
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  Context* receive = inbox_.posted(true).take_by_user(user);
  if (receive == nullptr) receive = inbox_.posted(false).take_by_user(user);
  if (receive != nullptr) finish(held, *receive, Status::kCanceled);
  return Status::kOk;
}

// As fi_cq(3) has it, a message that the provider holds has been delivered.
void Engine::park(Held& held, Connection& from, Header header, Bytes payload) {
  const bool answer_now = header.op == Op::kEager && (header.flags & Header::kDoneOnArrival) != 0;
  if (answer_now) header.flags &= static_cast<uint8_t>(~Header::kWantsDone);
  inbox_.park(from, header, payload);
  if (!answer_now) return;
  Context& silent_receive = held.alloc_context({.flags = FI_RECV});
  silent_receive.id = header.id;
  answer(silent_receive, from);
}

// The application may not call again for a while, so the sender is answered now.
void Engine::deliver(Held& held, Context& receive, Parked& message) {
  deliver(held, receive, message.connection, message.header, message.payload());
  const bool answers = message.connection != nullptr;
  inbox_.release(message);
  if (answers) poll(held);
}

void Engine::deliver(Held& held, Context& receive, Connection* from, const Header& header,
                     Bytes payload) {
  receive.tag = header.tag;
  receive.id = header.id;
  if ((header.flags & Header::kHasData) != 0) {
    receive.flags |= FI_REMOTE_CQ_DATA;
    receive.data = header.data;
  }
  if (header.op == Op::kOffer) {
    if (from == nullptr) return finish(held, receive, Status::kConnectionReset);
    return start_pull(receive, *from, *Offer::parse(payload));
  }
  receive.received = payload.size();
  scatter(receive.iovs(), payload);
  const bool answers = (header.flags & Header::kWantsDone) != 0 && from != nullptr;
  answers ? answer(receive, *from) : finish(held, receive);
}

}  // namespace weft::verbs::rdm
