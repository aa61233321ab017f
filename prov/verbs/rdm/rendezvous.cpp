// Large messages. The sender registers its buffers and offers them; the receiver reads what it has
// room for, and answers kDone. Both registrations last only that long.

#include "prov/verbs/rdm/engine.hpp"
#include "prov/verbs/rdm/pieces.hpp"

namespace weft::verbs::rdm {

size_t Engine::offer_size(const Context& send) noexcept { return send.iov_count * sizeof(Segment); }

void Engine::send_offer(Held& held, Connection& route, Context& send) {
  std::array<Segment, kIovLimit> segments{};
  const Status prepared = attempt([&] {
    const Registrations& exposed =
        register_buffers(send, route.rail(), send.capacity, IBV_ACCESS_REMOTE_READ);
    for (size_t i = 0; i < send.iov_count; ++i) {
      if (!exposed.regions[i]) continue;
      segments[i] = {reinterpret_cast<uintptr_t>(send.iov[i].iov_base), send.iov[i].iov_len,
                     exposed.regions[i]->rkey};
    }
    route.expect_answer(send);
  });
  if (prepared != Status::kOk) return finish(held, send, prepared);

  Header header = Header::for_message(send.flags, send.tag, send.data);
  header.op = Op::kOffer;
  header.flags |= Header::kWantsDone;
  header.id = send.id;
  const iovec payload{segments.data(), offer_size(send)};
  const Status status = route.send(header, {&payload, 1}, payload.iov_len, false);
  if (status != Status::kOk) fail(route, status);
}

void Engine::start_pull(Held& held, Context& receive, Connection& from, const Offer& offer) {
  receive.received = offer.length;
  const size_t total = std::min(offer.length, receive.capacity);
  if (total == 0) return answer(receive, from);
  receive.status = attempt([&] {
    Access access;
    size_t lacking = access.size = total;
    for (const Segment& segment : offer.segments) access.add_remote(segment, lacking);
    held.keep_access(receive, access);
    register_buffers(receive, from.rail(), total, from.rail().device().read_target_access());
  });
  if (receive.status != Status::kOk) return answer(receive, from);
  from.pulls.push_back(receive);
  stall(from);
}

bool Engine::post_pulls(Connection& connection) {
  while (!connection.pulls.empty() && connection.can_post()) {
    Context& receive = connection.pulls.front();
    if (const Status status = post_piece(connection, receive, IBV_WR_RDMA_READ);
        status != Status::kOk) {
      fail(connection, status);
    } else if (receive.access->posted == receive.access->size) {
      connection.await(*connection.pulls.pop_front());
    }
  }
  return connection.pulls.empty();
}

void Engine::answer(Context& receive, Connection& connection) noexcept {
  connection.answers.push_back(receive);
  stall(connection);
}

// A receive completes only now, because its application may make no more progress afterwards.
bool Engine::post_answers(Held& held, Connection& connection) {
  while (!connection.answers.empty() && connection.can_send(Op::kDone, 0)) {
    Context& receive = *connection.answers.pop_front();
    const Header done{.op = Op::kDone, .id = receive.id, .data = receive.status != Status::kOk};
    const Status status = connection.send(done, {}, 0, false);
    if (status != Status::kOk) fail(connection, status);
    finish(held, receive);
  }
  return connection.answers.empty();
}

void Engine::on_done(Held& held, Connection& connection, const Header& header) {
  Context* send = connection.take_answered(header.id);
  if (send == nullptr) return fail_for_violation(connection, "an answer to no message");
  finish(held, *send, header.data == 0 ? Status::kOk : Status::kRemoteIo);
}

}  // namespace weft::verbs::rdm
