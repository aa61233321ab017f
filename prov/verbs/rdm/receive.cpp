// Posting receives, and filling them.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

Status Engine::receive_parked(Held& held, Context& receive) {
  Parked* message = inbox_->find(receive);
  if (message == nullptr) return inbox_->post(held, receive);
  inbox_->remove(*message);
  deliver_now(held, receive, *message);
  return Status::kOk;
}

// For a message that has no posted receive of its own. It throws only if memory has run out.
void Engine::on_unusual_message(Held& held, Connection& from, Context* multi, Header header,
                                Bytes payload) {
  if (multi != nullptr)
    return deliver(held, carve(held, *multi, length_of(header, payload)), from.origin, &from,
                   header, payload);
  // As fi_cq(3) has it, a message that the provider holds has been delivered.
  const bool answer_now = header.op == Op::kEager && (header.flags & Header::kDoneOnArrival) != 0;
  if (answer_now) header.flags &= static_cast<uint8_t>(~Header::kWantsDone);
  inbox_->park(*this, from, header, payload);
  if (inbox_->is_flooding(*from.origin)) throttle(from);
  if (answer_now) answer_silently(held, from, header.id, Status::kOk);
}

void Engine::answer_silently(Held& held, Connection& from, uint32_t id, Status status) {
  constexpr uint32_t kMostUnsent = 1 << 17;
  if (from.silent_answers == kMostUnsent)
    return fail_for_violation(from, "no credits for its answers");
  Context& silent_receive = held.alloc_context({.flags = FI_RECV});
  ++from.silent_answers;
  silent_receive.id = id;
  silent_receive.status = status;
  answer(silent_receive, from);
}

// The application may not call again for a while, so the sender is answered now.
void Engine::deliver_now(Held& held, Context& receive, Parked& message) {
  Engine& engine = message.inlet().engine;
  const bool answers = message.connection() != nullptr;
  engine.deliver(held, receive, message);
  if (answers) engine.poll(held);
}

void Engine::deliver(Held& held, Context& receive, Parked& message) {
  deliver(held, receive, message.inlet().origin.get(), message.connection(), message.header(),
          message.payload());
  release(message);
}

void Engine::deliver(Held& held, Context& receive, const Origin* origin, Connection* from,
                     const Header& header, Bytes payload) {
  receive.source = origin;
  receive.tag = header.tag;
  receive.id = header.id;
  if ((header.flags & Header::kHasData) != 0) {
    receive.flags |= FI_REMOTE_CQ_DATA;
    receive.data = header.data;
  }
  if (header.op == Op::kOffer) {
    if (from != nullptr)
      return start_pull(held, receive, *from, header.flags, *Offer::parse(payload));
    ++counters_.errors;
    return finish(held, receive, Status::kConnectionReset);
  }
  receive.received = payload.size();
  scatter(receive.iovs(), payload);
  const bool answers = (header.flags & Header::kWantsDone) != 0 && from != nullptr;
  answers ? answer(receive, *from) : finish(held, receive);
}

void Engine::finish_unusual_receive(Held& held, Context& receive) noexcept {
  if (is_silent(receive)) return held.free_context(receive);
  receive.flags |= forced_on_receives_;
  const Detail detail = receive.status == Status::kOk
                            ? describe_source(static_cast<const Origin*>(receive.source))
                            : Detail();
  if (receive.whole != nullptr) return finish_part(held, receive, detail);
  rx_.report(receive, detail);
  held.free_context(receive);
}

Detail Engine::describe_source(const Origin* origin) noexcept {
  if (!names_sources_) return {};
  const std::optional<fi_addr_t> name = origin->name_in(peers_.av());
  return {.source = name.value_or(FI_ADDR_NOTAVAIL),
          .stranger = !name && reports_strangers_ ? &origin->address() : nullptr};
}

}  // namespace weft::verbs::rdm
