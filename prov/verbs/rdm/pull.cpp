// The receiver's side of a large message. It reads what it has room for, and answers kDone.

#include "prov/verbs/rdm/engine.hpp"
#include "prov/verbs/rdm/pieces.hpp"

namespace weft::verbs::rdm {

namespace {

// As the stage of a receive's Access.
constexpr uint8_t kAnswerInvalidates = 1;

uint64_t verdict_of(const Context& receive) noexcept {
  if (receive.status == Status::kOk) return kReceived;
  return receive.status == Status::kCanceled ? kWithdrawn : kNotReceived;
}

}  // namespace

void Engine::start_pull(Held& held, Context& receive, Connection& from, uint8_t flags,
                        const Offer& offer) {
  receive.received = offer.length;
  const size_t total = std::min(offer.length, receive.capacity);
  if (total == 0) return answer(receive, from);
  if (from.failed()) return from.pulls.push_back(receive);  // its queue pair may be gone
  bool readable = false;
  receive.status = attempt([&] {
    Access access;
    size_t lacking = access.size = total;
    for (const Segment& segment : offer.segments) access.add_remote(segment, lacking);
    const bool invalidates =
        (flags & Header::kInvalidate) != 0 && from.window_support() == WindowSupport::kRemote;
    held.keep_access(receive, access).stage = invalidates ? kAnswerInvalidates : 0;
    readable = (flags & Header::kUnexposed) == 0 &&
               register_buffers(receive, from.rail(), total, from.local_rights());
  });
  if (receive.status != Status::kOk) return answer(receive, from);
  (readable ? from.pulls : from.wanting).push_back(receive);
  stall(from);
  watch(from);
}

bool Engine::post_pulls(Connection& connection) {
  while (!connection.pulls.empty() && connection.can_post()) {
    Context& receive = connection.pulls.front();
    if (const Status status = post_piece(connection, receive, IBV_WR_RDMA_READ);
        status != Status::kOk) {
      fail(connection, status);
    } else if (receive.access->posted == receive.access->size) {
      connection.await(*connection.pulls.pop_front());
      has_pulled_ = true;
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
    connection.silent_answers -= is_silent(receive) ? 1 : 0;
    const Header done{.op = Op::kDone, .id = receive.id, .data = verdict_of(receive)};
    std::optional<uint32_t> key;
    if (receive.access != nullptr && receive.access->stage == kAnswerInvalidates)
      key = static_cast<uint32_t>(receive.access->remote.items[0].key);
    const Status status = connection.send(done, {}, 0, false, key);
    if (status != Status::kOk) fail(connection, status);
    finish(held, receive);
  }
  return connection.answers.empty();
}

}  // namespace weft::verbs::rdm
