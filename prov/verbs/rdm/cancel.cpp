// fi_cancel. An operation that is past cancelling ends as it would have.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

Status Engine::cancel(Held& held, const void* user, uint64_t directions) {
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  if ((directions & FI_RECV) != 0 && cancel_receive(held, user)) return Status::kOk;
  if ((directions & FI_SEND) == 0) return Status::kOk;
  for (auto& known : peers_.all()) {
    if (!cancel_queued(held, known.second, user) && !cancel_sent(known.second, user)) continue;
    poll(held);
    break;
  }
  return Status::kOk;
}

// These return whether they found it.
bool Engine::cancel_receive(Held& held, const void* user) noexcept {
  Context* receive = inbox_->posted(true).take_by_user(user);
  if (receive == nullptr) receive = inbox_->posted(false).take_by_user(user);
  if (receive == nullptr) return false;
  receive->status = Status::kCanceled;
  if ((receive->flags & FI_MULTI_RECV) == 0) {
    finish(held, *receive);
  } else if (receive->id == 0) {
    release_multi(held, *receive);
  }
  return true;
}

bool Engine::cancel_queued(Held& held, Peer& peer, const void* user) noexcept {
  size_t position = 0;
  Context* send = peer.backlog.find([&](const Context& queued) {
    return position++ >= peer.handed_early && queued.user == user && !queued.has_begun();
  });
  if (send == nullptr) return false;
  peer.backlog.remove(*send);
  --peer.backlog_size;
  finish(held, *send, Status::kCanceled);
  return true;
}

// Only the receiver knows whether the message has met a receive.
bool Engine::cancel_sent(Peer& peer, const void* user) {
  for (Connection& connection : peer.connections) {
    const Context* send =
        connection.unanswered().find([user](const Context& sent) { return sent.user == user; });
    if (send == nullptr) continue;
    connection.withdrawals.push_back(send->id);
    stall(connection);
    return true;
  }
  return false;
}

bool Engine::post_withdrawals(Connection& connection) noexcept {
  for (std::vector<uint32_t>& ids = connection.withdrawals; !ids.empty(); ids.pop_back()) {
    if (!connection.can_send(Op::kWithdraw, 0)) return false;
    send_control(connection, {.op = Op::kWithdraw, .id = ids.back()});
  }
  return true;
}

void Engine::on_withdrawal(Held& held, Connection& connection, uint32_t id) {
  Parked* message = inbox_->find_unanswered(connection, id);
  if (message == nullptr) return;
  const Status status = attempt([&] { answer_silently(held, connection, id, Status::kCanceled); });
  if (status != Status::kOk) return fail_deaf(connection, status);
  inbox_->remove(*message);
  release(*message);
}

}  // namespace weft::verbs::rdm
