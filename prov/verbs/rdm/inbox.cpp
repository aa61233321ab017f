#include "prov/verbs/rdm/inbox.hpp"

namespace weft::verbs::rdm {

template <class Fn>
void Inbox::for_each_parked(Fn visit) noexcept {
  for (Queues& queues : queues_) {
    for (Unexpected& message : queues.unexpected.all()) visit(static_cast<Parked&>(message));
  }
  for (const auto& claim : claimed_) visit(*claim.second);
}

Inbox::~Inbox() {
  for_each_parked([this](Parked& message) {
    message.connection = nullptr;
    release(message);
  });
}

void Inbox::park(Connection& connection, const Header& header, Bytes payload) {
  auto* message = new (blocks_.allocate(sizeof(Parked) + payload.size())) Parked;
  message->source = connection.peer;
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
