// The event loop.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

void Engine::progress() {
  const Polling polling(*this);
  progress_->with_lock([this](Held & held) __attribute__((always_inline)) { poll_once(held); });
}

bool Engine::rearm_and_poll() {
  for (CompletionChannel& channel : channels_) channel.clear();
  return progress_->with_lock([this](Held& held) {
    for (const auto& rail : rails_) rail->request_events();
    int polls = 0;
    while (polls < kMostPollsWhenArming && poll(held)) ++polls;
    return polls != 0;
  });
}

void Engine::poll_members(Held& held) {
  for (Engine* member : inbox_->members) member->poll(held);
}

bool Engine::poll(Held& held) { return poll_once(held); }

// These return whether there was anything.
[[gnu::always_inline]] inline bool Engine::poll_once(Held& held) {
  bool any = poll_lanes(held);
  if (connector_.has_mail()) [[unlikely]] {
    read_mail(held);
    any = true;
  }
  if (!stalled_.empty()) any = tend_and_follow_up(held) || any;
  if (!any) cache_.tidy();
  return any;
}

// A read may be over as soon as it is posted. A caller that is told of nothing may yield its core,
// and would leave the sender waiting for its answer meanwhile.
[[gnu::noinline]] bool Engine::tend_and_follow_up(Held& held) {
  tend(held);
  if (!std::exchange(has_pulled_, false) || !poll_lanes(held)) return false;
  tend(held);
  return true;
}

[[gnu::always_inline]] inline bool Engine::poll_lanes(Held& held) {
  const bool any = poll_lane(held, lanes_[0]);
  return (lanes_[1].rail != nullptr && poll_lane(held, lanes_[1])) || any;
}

[[gnu::always_inline]] inline bool Engine::poll_lane(Held& held, Lane& lane) {
  if (lane.rail->cq() == nullptr) return poll_chain(held, lane);
  std::array<ibv_wc, kPollBatch> batch;
  const int count = ibv_poll_cq(lane.rail->cq(), kPollBatch, batch.data());
  if (count <= 0) {
    count == 0 ? lane.rail->repost_early() : fail_lane(lane, count);
    return false;
  }
  on_completions(held, lane, std::span(batch.data(), count));
  return true;
}

[[gnu::noinline]] void Engine::on_completions(Held& held, Lane& lane,
                                              std::span<const ibv_wc> batch) {
  for (auto next = batch.begin(); next != batch.end();) {
    const uint32_t number = next->qp_num;
    Connection* connection = lane.by_qp_number.find(number);
    if (connection != nullptr && !connection->deaf && plain_receives_ && !stopping_) [[likely]] {
      while (next->qp_num == number && !SendQueue::is_send(*next) &&
             next->status == IBV_WC_SUCCESS &&
             receive_plainly(held, *connection, Rail::packet_of(*next))) {
        lane.rail->recycle(*next);
        if (++next == batch.end()) return;
      }
    }
    if (next->qp_num == number) on_completion(held, lane, *next++);
  }
}

// What on_packet() does for the commonest case: a whole message, which wants no answer, fits a
// posted receive of one buffer. Returns false, with nothing changed, for any other.
[[gnu::always_inline]] inline bool Engine::receive_plainly(Held& held, Connection& connection,
                                                           Bytes packet) noexcept {
  if (packet.size() < sizeof(Header)) return false;
  const Header& header = *std::launder(reinterpret_cast<const Header*>(packet.data()));
  if (header.op != Op::kEager || (header.flags & Header::kWantsDone) != 0) return false;
  if (!connection.is_owed(header.credits)) return false;
  PostedReceives& posted = inbox_->posted((header.flags & Header::kTagged) != 0);
  Context* receive = posted.find_match(connection.origin, header.tag);
  const Bytes payload = packet.subspan(sizeof header);
  if (receive == nullptr || (receive->flags & FI_MULTI_RECV) != 0 || receive->iov_count != 1 ||
      payload.size() > receive->capacity) {
    return false;
  }
  connection.count_arrival({.op = Op::kEager, .credits = header.credits});
  if (connection.must_return_credits()) [[unlikely]] {
    stall(connection);
  }
  count_message(counters_.received_eager, payload.size());
  posted.remove(*receive);
  copy_bytes(receive->iov[0].iov_base, payload.data(), payload.size());
  const bool has_data = (header.flags & Header::kHasData) != 0;
  rx_.report_received({.op_context = receive->user,
                       .flags = receive->flags | (has_data ? FI_REMOTE_CQ_DATA : 0),
                       .len = payload.size(),
                       .data = has_data ? header.data : receive->data,
                       .tag = header.tag});
  held.free_context(*receive);
  return true;
}

[[gnu::noinline]] void Engine::on_completion(Held& held, Lane& lane, const ibv_wc& completion) {
  Connection* connection = find_connection(held, lane, completion);
  if (SendQueue::is_send(completion)) {
    if (connection != nullptr) on_sent(held, *connection, completion);
    return;
  }
  if (connection != nullptr && completion.status == IBV_WC_SUCCESS) [[likely]] {
    on_packet(held, *connection, Rail::packet_of(completion), completion);
  } else if (connection != nullptr) {
    fail(*connection, Status::kConnectionReset);
  }
  lane.rail->recycle(completion);
}

// The buffer is back before tend() can give back its credit.
void Engine::on_own_receive(Held& held, Connection& connection, const ibv_wc& completion) {
  OwnReceives& receives = *connection.own_receives;
  if (completion.status != IBV_WC_SUCCESS) return fail(connection, Status::kConnectionReset);
  on_packet(held, connection, receives.packet_of(completion), completion);
  if (connection.failed()) return;
  if (const Status status = receives.repost(completion); status != Status::kOk) {
    fail(connection, status);
  }
}

Connection* Engine::find_new_connection(Held& held, Lane& lane, const ibv_wc& completion) {
  static_cast<void>(attempt([&] {
    read_mail(held);
    if (lane.by_qp_number.find(completion.qp_num) != nullptr) return;
    connector_.saw_traffic(*lane.rail, completion);
    read_mail(held);
  }));
  return lane.by_qp_number.find(completion.qp_num);
}

void Engine::on_sent(Held& held, Connection& connection, const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    const bool flushed = completion.status == IBV_WC_WR_FLUSH_ERR;
    fail(connection, flushed ? Status::kConnectionReset : status_of(completion.status));
  }
  connection.retire(completion, [&](Context& context) {
    if (Exposure* exposure = Exposure::of(context)) return on_revoked(held, connection, *exposure);
    if (context.status != Status::kOk) {
      context.status = connection.fate_of(context);
      ++counters_.errors;
    }
    context.unstage();
    (context.flags & FI_RECV) != 0 ? answer(context, connection) : finish(held, context);
  });
}

// What arrived before a connection failed still counts, unless its failure was over a packet.
[[gnu::always_inline]] inline void Engine::on_packet(Held& held, Connection& connection,
                                                     Bytes packet, const ibv_wc& completion) {
  Header header;
  if (connection.deaf) return;
  if (packet.size() < sizeof header) return fail_for_violation(connection, "a short packet");
  std::memcpy(&header, packet.data(), sizeof header);
  if (!connection.count_arrival(header)) return fail_for_violation(connection, "too many credits");
  if (connection.must_return_credits()) stall(connection);
  const Bytes payload = packet.subspan(sizeof header);
  switch (header.op) {
    case Op::kEager:
      count_message(counters_.received_eager, payload.size());
      return on_message(held, connection, header, payload);
    case Op::kOffer: return on_offer(held, connection, header, payload);
    case Op::kDone: return on_done(held, connection, header, completion);
    case Op::kCredit: return;
    case Op::kCopy: return on_copy_request(connection, header);
    case Op::kChunk: return on_chunk(connection, payload);
    case Op::kWithdraw: return on_withdrawal(held, connection, header.id);
    case Op::kFarewell: return on_farewell(connection);
    case Op::kWritten: return on_written(connection, header);
    case Op::kRequest: return on_request(connection, header, payload);
    case Op::kReply: return on_reply(held, connection, header, payload);
  }
  fail_for_violation(connection, "a malformed packet");
}

[[gnu::always_inline]] inline void Engine::on_message(Held& held, Connection& connection,
                                                      const Header& header, Bytes payload) {
  if (stopping_) return;
  PostedReceives& posted = inbox_->posted((header.flags & Header::kTagged) != 0);
  Context* receive = posted.find_match(connection.origin, header.tag);
  if (receive != nullptr && (receive->flags & FI_MULTI_RECV) == 0) [[likely]] {
    posted.remove(*receive);
    return deliver(held, *receive, connection.origin, &connection, header, payload);
  }
  const Status status =
      attempt([&] { on_unusual_message(held, connection, receive, header, payload); });
  if (status != Status::kOk) fail_deaf(connection, status);
}

void Engine::on_offer(Held& held, Connection& connection, const Header& header, Bytes payload) {
  const std::optional<Offer> offer = Offer::parse(payload);
  if (!offer || (header.flags & Header::kWantsDone) == 0) {
    return fail_for_violation(connection, "a malformed offer");
  }
  count_message(counters_.received_rendezvous, offer->length);
  on_message(held, connection, header, payload);
}

void Engine::tend(Held& held) {
  if (holding_ != nullptr) [[unlikely]] {
    hold_for(nullptr);
  }
  for (Connection& connection : stalled_) {
    const bool done = connection.failed() || flush(held, connection);
    if (connection.failed()) {
      tear_down(held, connection);
    } else if (done) {
      stalled_.remove(connection);
    } else {
      watch(connection);
    }
  }
}

// Returns whether nothing is left waiting. What the peer waits for comes first, and credits last,
// as any other packet carries them.
bool Engine::flush(Held& held, Connection& connection) {
  connection.open_chain();
  bool done = post_replies(connection);
  done = post_answers(held, connection) && done;
  done = post_withdrawals(connection) && done;
  done = post_copy_requests(connection) && done;
  done = post_pulls(connection) && done;
  done = post_revocations(connection) && done;
  done = (connection.peer->route() != &connection || flush_backlog(held, connection)) && done;
  done = post_chunks(connection) && done;
  done = (connection.parting == Parting::kNo || part(held, connection)) && done;
  if (connection.must_return_credits() && connection.can_send(Op::kCredit, 0)) {
    send_control(connection, {.op = Op::kCredit});
  }
  close_chain(held, connection);
  return done && !connection.must_return_credits();
}

void Engine::close_chain(Held& held, Connection& connection) noexcept {
  if (const Status status = connection.close_chain(); status != Status::kOk) {
    fail(connection, status);
  }
  while (Context* send = chained_.pop_front()) {
    finish(held, *send,
           connection.sends().was_refused(send->order) ? connection.error : Status::kOk);
  }
}

void Engine::send_control(Connection& connection, const Header& header) noexcept {
  const Status status = connection.send(header, {}, 0, false);
  if (status != Status::kOk) fail(connection, status);
}

}  // namespace weft::verbs::rdm
