#include "prov/rdm/protocol/rendezvous_sender.hpp"

#include "prov/rdm/stripes/offers.hpp"

namespace weft::rdm {

auto RendezvousSender::transition(State from, Input input) noexcept -> std::optional<State> {
  const auto only_if = [](bool allowed, State to) {
    return allowed ? std::optional(to) : std::nullopt;
  };
  switch (input) {
    case Input::kCts:
      return only_if(from == State::kRtsSent || from == State::kShared, State::kSendingData);
    case Input::kShareSent: return only_if(from == State::kSendingData, State::kShared);
    case Input::kLastDataSent: return only_if(from == State::kSendingData, State::kDataSent);
    case Input::kVerdict: return only_if(from < State::kRevokeDue, State::kRevokeDue);
    case Input::kRevokePosted: return only_if(from == State::kRevokeDue, State::kRevoking);
  }
  return std::nullopt;
}

bool RendezvousSender::step(Context& send, Input input) noexcept {
  const std::optional<State> next = transition(static_cast<State>(send.state), input);
  if (!next) return false;
  send.state = static_cast<uint8_t>(*next);
  if (*next != State::kRevoking) {
    List<Context>::remove(send);
    in(*next).push_back(send);
  }
  return true;
}

bool RendezvousSender::start(Held& held, Context& send) noexcept {
  if (!flow_.has_credits()) return false;
  if (const Status status = attempt([&] { ids_.assign(send); }); status != Status::kOk) {
    reporter_.finish_any(held, send, status);
    return true;
  }
  Exposure exposure;
  const bool exposes = send.capacity > flow_.limits().eager_size;
  if (!exposes) exposure = {.segments = {{Segment{.length = send.capacity}}, 1}, .readable = false};
  const bool has_room = !exposes || flow_.check(flow_.link().expose(send, exposure));
  const bool is_readable = has_room && send.status == Status::kOk && exposure.readable;
  Stripes* stripes = is_readable ? flow_.stripes_for(send.capacity) : nullptr;
  const Cut cut = stripes != nullptr ? plan_offers(stripes->paths(), send) : Cut{};
  const size_t head = cut.shares.count != 0 ? cut.head : 0;
  if (!has_room || (send.status == Status::kOk && !send_rts(send, exposure, head))) {
    WEFT_ASSERT(!has_room || !exposes || !flow_.is_up(), "expose() left no room for the RTS");
    ids_.erase(send);
    return false;
  }
  if (head != 0) make_offers(held, stripes->paths(), send, cut);
  send.kind = OpKind::kRendezvousSend;
  send.state = static_cast<uint8_t>(State::kRtsSent);
  in(State::kRtsSent).push_back(send);
  ++count_;
  if ((send.flags & FI_COLLECTIVE) == 0)
    count_message(reporter_.counters.sent_rendezvous, send.capacity);
  if (send.status != Status::kOk) conclude(held, send, std::exchange(send.status, Status::kOk));
  return true;
}

bool RendezvousSender::send_rts(const Context& send, const Exposure& exposure,
                                uint64_t head) noexcept {
  Header rts = header_of(Op::kRts, send);
  rts.id = send.id;
  if ((send.flags & FI_COLLECTIVE) != 0) rts.flags |= Header::kCollective;
  if (!exposure.readable) rts.flags |= Header::kNotExposed;
  if (exposure.peer_may_revoke) rts.flags |= Header::kFinRevokes;
  const std::array payload{
      make_iov(exposure.segments.items.data(), exposure.segments.count * sizeof(Segment)),
      make_iov(&head, head != 0 ? sizeof head : 0)};
  return flow_.send({rts, payload, total_size(payload)});
}

void RendezvousSender::on_packet(Held& held, const Header& header) {
  Context* send = ids_.find(header.id, OpKind::kRendezvousSend);
  if (send == nullptr) return flow_.reject("a FIN or CTS for no message");
  if (header.op == Op::kCts) return on_cts(held, *send, header);
  const Status verdict = status_of(header.data);
  if (verdict == Status::kRemoteIo) ++reporter_.counters.errors;
  conclude(held, *send, verdict);
}

// The send gets an Access to count what has been sent.
void RendezvousSender::on_cts(Held& held, Context& send, const Header& cts) {
  const uint64_t size = cts.data;
  if (size == 0 || size > send.capacity || !step(send, Input::kCts))
    return flow_.reject("a CTS for what was not announced");
  const bool is_first = send.access == nullptr;
  (is_first ? held.keep_access(send, {}) : *send.access).size = size;
  send.access->may_share = is_first && cts.tag != 0 && flow_.limits().is_local && send.device &&
                           send.device->can_share(send.iovs(), size);
  flow_.schedule();
}

void RendezvousSender::conclude(Held& held, Context& send, Status verdict) noexcept {
  ids_.erase(send);
  send.verdict = verdict;
  step(send, Input::kVerdict);
  if (send.pieces != 0) return flow_.schedule();
  if (send.attachment && !(flow_.is_up() && flow_.link().try_revoke(send))) return flow_.schedule();
  List<Context>::remove(send);
  finish(held, send);
}

bool RendezvousSender::flush(Held& held) noexcept {
  for (Context& send : in(State::kRevokeDue)) {
    if (!flow_.is_up()) break;
    if (send.pieces != 0) withdraw_offers(held, flow_.stripes()->paths(), send);
    if (send.pieces != 0) continue;
    List<Context>::remove(send);
    if (!send.attachment || flow_.link().try_revoke(send)) {
      finish(held, send);
    } else if (flow_.check(flow_.link().revoke(send))) {
      step(send, Input::kRevokePosted);
    } else {
      return in(State::kRevokeDue).push_front(send), false;
    }
  }
  return in(State::kRevokeDue).empty();
}

// Messages are sent one after another, in the order of their CTS packets.
bool RendezvousSender::flush_data() noexcept {
  while (!in(State::kSendingData).empty()) {
    Context& send = in(State::kSendingData).front();
    if (!(send.access->may_share ? send_share(send) : send_data(send))) return false;
  }
  return true;
}

bool RendezvousSender::send_share(Context& send) noexcept {
  const std::optional<hmem::Share> share = send.device->share(send.iovs(), 0, send.access->size);
  if (!share) return send.access->may_share = false, true;
  const iovec payload = make_iov(&*share, sizeof *share);
  return flow_.send({{.op = Op::kShare}, {&payload, 1}, payload.iov_len}) &&
         step(send, Input::kShareSent);
}

bool RendezvousSender::send_data(Context& send) noexcept {
  KeptAccess& access = *send.access;
  const size_t size =
      std::min(payload_limit(send, flow_.limits().eager_size), access.size - access.posted);
  SmallVector<iovec> payload;
  if (!find_payload(send, access.size, access.posted, size, payload))
    return flow_.send({{.op = Op::kData, .data = 1}}) && step(send, Input::kLastDataSent);
  if (!flow_.send({{.op = Op::kData}, payload.all(), size})) return false;
  access.posted += size;
  if (access.posted == access.size) settle(send), step(send, Input::kLastDataSent);
  return true;
}

void RendezvousSender::on_completed(Held& held, Context& send) noexcept { finish(held, send); }

// The keys die with the link, and the receiver will send a CTS in place of reading.
void RendezvousSender::on_link_closed(Held& held) noexcept {
  while (Context* send = in(State::kRevokeDue).pop_front()) finish(held, *send);
  for (List<Context>& sends : lists_) {
    for (Context& send : sends) send.attachment.reset();
  }
}

// The receiver's verdict stands even if the link has ended, which kills the keys too.
void RendezvousSender::finish(Held& held, Context& send) noexcept {
  --count_;
  reporter_.finish_any(held, send, send.verdict);
}

void RendezvousSender::abort(Held& held) noexcept {
  for (List<Context>& sends : lists_) give_up(held, sends);
  count_ = 0;
}

void RendezvousSender::list_waits(WaitList& waits, const Source& peer) {
  for (const State state : {State::kRtsSent, State::kSendingData, State::kDataSent, State::kShared})
    waits.add_all(peer, Wait::Kind::kAnswer, in(state));
  waits.add_all(peer, Wait::Kind::kDevice, in(State::kRevokeDue));
}

}  // namespace weft::rdm
