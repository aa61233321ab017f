#include "prov/rdm/matcher.hpp"

#include "prov/rdm/multi_receive.hpp"
#include "util/uninstrumented.hpp"

namespace weft::rdm {
namespace {

// Gives a receive, or a peek, what its entry says of the message.
void describe_message(Context& receive, const Source& source, const Header& header) noexcept {
  receive.source = &source;
  receive.tag = header.tag;
  receive.id = header.id;
  if ((header.flags & Header::kHasData) != 0) {
    receive.flags |= FI_REMOTE_CQ_DATA;
    receive.data = header.data;
  }
}

bool only_looks(const Context& receive) noexcept {
  return (receive.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_PEEK;
}

// `from` is null if the association has ended, and a large message has then gone with it.
void fill(Held& held, Context& receive, Reporter& reporter, Association* from, const Header& header,
          Bytes payload) noexcept {
  if (header.op == Op::kRts) {
    return from != nullptr
               ? from->start_rendezvous(held, receive, header.flags, *Rts::parse(payload))
               : reporter.fail(held, receive, Status::kConnectionReset);
  }
  receive.received = payload.size();
  if (receive.device) {
    receive.write(receive.iovs(), 0, payload.first(std::min(payload.size(), receive.capacity)));
    settle(receive);
  } else {
    scatter(receive.iovs(), payload);
  }
  const bool acknowledges = (header.flags & Header::kWantsAck) != 0 && from != nullptr;
  acknowledges ? from->acknowledge(receive) : reporter.finish(held, receive);
}

}  // namespace

void Matcher::on_message(Held& held, Association& from, const Header& header, Bytes payload) {
  PostedReceives& posted = queues_of_message(header.flags).posted;
  Context* receive = posted.find_match(&from.source(), header.tag);
  if (receive != nullptr && only_looks(*receive))
    receive = show_to_peeks(held, receive, from, header, payload);
  if (receive == nullptr) return keep(from, header, payload);
  if ((receive->flags & FI_PEEK) != 0) {
    keep(from, header, payload);
    posted.remove(*receive);
    const Status status = answer_peek(held, *receive, *find(*receive));
    if (status != Status::kOk) from.reporter().finish(held, *receive, status);
    return;
  }
  if (receive->kind == OpKind::kMultiReceive) {
    receive = &take_part(held, *receive, length_of(header, payload));
  } else {
    posted.remove(*receive);
  }
  describe_message(*receive, from.source(), header);
  fill(held, *receive, from.reporter(), &from, header, payload);
}

// Ends the posted peeks that only look, and returns the receive that matches after them, or null.
Context* Matcher::show_to_peeks(Held& held, Context* first, Association& from, const Header& header,
                                Bytes payload) noexcept {
  for (; first != nullptr && only_looks(*first);
       first = tagged_.posted.find_match(&from.source(), header.tag)) {
    tagged_.posted.remove(*first);
    describe_message(*first, from.source(), header);
    first->received = length_of(header, payload);
    from.reporter().finish(held, *first);
  }
  return first;
}

// As fi_cq(3) has it, a message that the provider holds has been delivered.
void Matcher::keep(Association& from, Header header, Bytes payload) {
  const bool ack_now = header.op == Op::kEager && (header.flags & Header::kAckOnArrival) != 0;
  if (ack_now) header.flags &= static_cast<uint8_t>(~Header::kWantsAck);
  UnexpectedMessage& message = store_.copy(from, header, payload);
  try {
    queues_of_message(header.flags).unexpected.add(message);
  } catch (...) {
    store_.release(message);
    throw;
  }
  store_.hold_back_if_flooding(message);
  if (ack_now) from.flow().queue_control({.op = Op::kAck, .id = header.id, .data = kReceived});
}

// A message that has been received or claimed is past cancelling.
void Matcher::on_cancel(Association& from, uint32_t id) {
  if (from.inbound == nullptr || from.inbound->awaiting_verdict == 0) return;
  for (Queues* queues : {&untagged_, &tagged_}) {
    auto* message = static_cast<UnexpectedMessage*>(
        queues->unexpected.all().find([&](const Unexpected& waiting) {
          const auto& candidate = static_cast<const UnexpectedMessage&>(waiting);
          return candidate.id == id && waiting.sender == from.inbound && candidate.awaits_verdict();
        }));
    if (message == nullptr) continue;
    const Op op = message->is_rts != 0 ? Op::kFin : Op::kAck;
    from.flow().queue_control({.op = op, .id = id, .data = kCancelled});
    return store_.release(remove(*message));
  }
}

void Matcher::forget_keys(const Association& from) noexcept {
  if (from.inbound == nullptr || from.inbound->awaiting_verdict == 0) return;
  const auto forget = [&](UnexpectedMessage& message) {
    if (message.sender == from.inbound && message.is_rts != 0)
      message.flags = Header::without_keys(message.flags);
  };
  for (Queues* queues : {&untagged_, &tagged_}) {
    for (Unexpected& waiting : queues->unexpected.all())
      forget(static_cast<UnexpectedMessage&>(waiting));
  }
  for (const auto& claim : claimed_) forget(*claim.second);
}

UnexpectedMessage* Matcher::find(const Context& receive) noexcept {
  UnexpectedMessages& waiting = queues_of(receive.flags).unexpected;
  return waiting.empty() ? nullptr : static_cast<UnexpectedMessage*>(waiting.find(receive));
}

UnexpectedMessage& Matcher::remove(UnexpectedMessage& message) noexcept {
  queues_of_message(message.flags).unexpected.remove(message);
  return message;
}

void Matcher::deliver(Held& held, Context& receive, UnexpectedMessage& message) noexcept {
  const Inbound& inbound = message.inbound();
  const Header header = message.header();
  packet_due_ = packet_due_ || message.awaits_verdict();
  describe_message(receive, *inbound.peer, header);
  fill(held, receive, inbound.reporter, inbound.association, header, message.payload());
  store_.release(message);
}

Status Matcher::match_or_post(Held& held, Context& receive) {
  if ((receive.flags & FI_MULTI_RECV) != 0) return post_multi(held, receive);
  UnexpectedMessage* message = find(receive);
  if (message == nullptr) return post(held, receive);
  deliver(held, receive, remove(*message));
  return Status::kOk;
}

// It changes nothing if it throws.
Context& Matcher::take_part(Held& held, Context& buffer, size_t message_size) {
  Context& part = MultiReceive(buffer).take_part(held, message_size);
  if (MultiReceive(buffer).is_spent()) untagged_.posted.remove(buffer);
  return part;
}

// The buffer may be freed with the part that spends it.
Status Matcher::post_multi(Held& held, Context& buffer) {
  if (buffer.iov_count != 1) {
    held.free_context(buffer);
    return Log().refuse(Status::kInvalid, "FI_MULTI_RECV takes one buffer");
  }
  MultiReceive(buffer).start(min_multi_receive);
  const Status status = post(held, buffer);
  for (bool posted = status == Status::kOk; posted;) {
    UnexpectedMessage* message = find(buffer);
    Context* part = nullptr;
    if (message == nullptr ||
        attempt([&] { part = &take_part(held, buffer, message->length()); }) != Status::kOk) {
      break;
    }
    posted = buffer.linked();
    deliver(held, *part, remove(*message));
  }
  return status;
}

Status Matcher::peek(Held& held, Context& receive, Reporter& reporter) {
  UnexpectedMessage* message = find(receive);
  if (message == nullptr) {
    if ((receive.flags & FI_WEFT_PEEK_WAIT) != 0) return post(held, receive);
    reporter.finish(held, receive, Status::kNoMessage);
    return Status::kOk;
  }
  const Status status = answer_peek(held, receive, *message);
  if (status != Status::kOk) held.free_context(receive);
  return status;
}

// It changes nothing if it fails.
Status Matcher::answer_peek(Held& held, Context& receive, UnexpectedMessage& message) noexcept {
  if ((receive.flags & FI_DISCARD) != 0) {
    deliver(held, receive, remove(message));
    return Status::kOk;
  }
  if ((receive.flags & FI_CLAIM) != 0) {
    const Status status = attempt([&] {
      if (!claimed_.emplace(receive.user, &message).second)
        Log().fail(Status::kInvalid, "this context has already claimed a message");
    });
    if (status != Status::kOk) return status;
    remove(message);
  }
  describe_message(receive, *message.inbound().peer, message.header());
  receive.received = message.length();
  message.inbound().reporter.finish(held, receive);
  return Status::kOk;
}

Status Matcher::receive_claimed(Held& held, Context& receive) {
  const auto claim = claimed_.extract(receive.user);
  if (!claim) {
    held.free_context(receive);
    return Log().refuse(Status::kInvalid, "no message was claimed with this context");
  }
  deliver(held, receive, *claim.mapped());
  return Status::kOk;
}

bool Matcher::cancel(Held& held, const void* user, Reporter& reporter) noexcept {
  Context* receive = tagged_.posted.take_by_user(user);
  if (receive == nullptr) receive = untagged_.posted.take_by_user(user);
  if (receive == nullptr) return false;
  receive->status = Status::kCanceled;
  receive->kind == OpKind::kMultiReceive ? reporter.release(held, *receive)
                                         : reporter.finish(held, *receive);
  return true;
}

void Matcher::discard_receives(Held& held) noexcept {
  for (Queues* queues : {&untagged_, &tagged_})
    queues->posted.take_all([&](Context& receive) { held.free_context(receive); });
}

void Matcher::discard_messages(const Reporter& reporter) noexcept {
  for (Queues* queues : {&untagged_, &tagged_}) {
    for (Unexpected& waiting : queues->unexpected.all()) {
      auto& message = static_cast<UnexpectedMessage&>(waiting);
      if (&message.inbound().reporter == &reporter) store_.release(remove(message));
    }
  }
  std::erase_if(claimed_, [&](const auto& claim) {
    const bool dropped = &claim.second->inbound().reporter == &reporter;
    if (dropped) store_.release(*claim.second);
    return dropped;
  });
}

void Matcher::sweep_sources() {
  std::vector<Use<const Source>> awaited;
  for (Queues* queues : {&untagged_, &tagged_}) {
    queues->posted.for_each([&](const Context& receive) {
      if (receive.source != nullptr)
        awaited.emplace_back(static_cast<const Source*>(receive.source));
    });
  }
  std::erase_if(sources_, [](const auto& known) { return !known.second.in_use(); });
}

void Matcher::add_statistics(fi_weft_counters& counters) const noexcept {
  for (const Queues* queues : {&untagged_, &tagged_}) {
    counters.posted_receives += load_relaxed(queues->posted.size());
    counters.unexpected_messages += load_relaxed(queues->unexpected.size());
  }
  counters.unexpected_bytes = load_relaxed(store_.bytes());
}

void Matcher::list_waits(WaitList& waits) {
  using Kind = Wait::Kind;
  for (Queues* queues : {&untagged_, &tagged_}) {
    const bool tagged = queues == &tagged_;
    queues->posted.for_each([&](const Context& receive) {
      waits.add(static_cast<const Source*>(receive.source),
                tagged ? Kind::kTaggedReceive : Kind::kReceive, receive.tag, receive.order,
                receive.ignore);
    });
    for (const Unexpected& message : queues->unexpected.all()) {
      waits.add(static_cast<const Source*>(message.sender->source),
                tagged ? Kind::kTaggedUnexpected : Kind::kUnexpected, message.tag);
    }
  }
}

}  // namespace weft::rdm
