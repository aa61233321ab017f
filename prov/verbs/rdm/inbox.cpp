#include "prov/verbs/rdm/inbox.hpp"

namespace weft::verbs::rdm {

template <class Fn>
void Inbox::for_each_parked(Fn visit) noexcept {
  for (Queues& queues : queues_) {
    for (Unexpected& message : queues.unexpected.all()) visit(static_cast<Parked&>(message));
  }
  for (const auto& claim : claimed_) visit(*claim.second);
}

Context* Inbox::make_multi(Held& held, Context& receive) const {
  if (receive.iov_count != 1) {
    held.free_context(receive);
    Log().warn("FI_MULTI_RECV takes one buffer");
    return nullptr;
  }
  receive.id = 0;
  receive.data = min_multi_receive;
  return &receive;
}

void Inbox::discard_receives(Held& held) noexcept {
  for (Queues& queues : queues_)
    queues.posted.take_all([&](Context& receive) { held.free_context(receive); });
}

void Inbox::dismiss(Engine& engine) noexcept {
  std::erase(members, &engine);
  for (Queues& queues : queues_) {
    for (Unexpected& waiting : queues.unexpected.all()) {
      auto& message = static_cast<Parked&>(waiting);
      if (message.engine != &engine) continue;
      remove(message);
      release(message);
    }
  }
  std::erase_if(claimed_, [&](const auto& claim) {
    const bool dropped = claim.second->engine == &engine;
    if (dropped) release(*claim.second);
    return dropped;
  });
}

void Inbox::park(Engine& engine, Connection& connection, const Header& header, Bytes payload) {
  auto* message = new (blocks_.allocate(sizeof(Parked) + payload.size())) Parked;
  message->source = connection.origin;
  message->engine = &engine;
  message->tag = header.tag;
  message->header = header;
  message->size = payload.size();
  message->connection = (header.flags & Header::kWantsDone) != 0 ? &connection : nullptr;
  if (message->connection != nullptr) ++connection.parked;
  copy_bytes(message + 1, payload.data(), payload.size());
  try {
    unexpected(header).add(*message);
  } catch (...) {
    release(*message);
    throw;
  }
}

void Inbox::release(Parked& message) noexcept {
  if (message.connection != nullptr) --message.connection->parked;
  blocks_.release(&message, sizeof(Parked) + message.size);
}

bool Inbox::claim(Parked& message, const void* user) {
  if (!claimed_.emplace(user, &message).second) return false;
  remove(message);
  return true;
}

Parked* Inbox::take_claimed(const void* user) noexcept {
  const auto claim = claimed_.extract(user);
  return claim ? claim.mapped() : nullptr;
}

void Inbox::forget(Connection& connection) noexcept {
  if (std::exchange(connection.parked, 0) == 0) return;
  for_each_parked([&](Parked& message) {
    if (message.connection == &connection) message.connection = nullptr;
  });
}

}  // namespace weft::verbs::rdm
