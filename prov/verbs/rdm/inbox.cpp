#include "prov/verbs/rdm/inbox.hpp"

namespace weft::verbs::rdm {
namespace {

// With the allocator's and the hash table's share.
size_t cost_of(const Parked& message) noexcept { return message.size + 96; }

void drop_if_unused(Inlet* inlet) noexcept {
  if (inlet->connection == nullptr && inlet->messages == 0) delete inlet;
}

}  // namespace

void Inbox::set_cap(size_t bytes) noexcept {
  cap_ = bytes;
  allowance_ = std::max<size_t>(bytes / 1024, 64 << 10);
}

void Inbox::sweep_origins() {
  std::vector<Use<const Origin>> awaited;
  for (Queues& queues : queues_) {
    queues.posted.for_each([&](const Context& receive) {
      if (receive.source != nullptr)
        awaited.emplace_back(static_cast<const Origin*>(receive.source));
    });
  }
  std::erase_if(origins_, [](const auto& known) { return !known.second.in_use(); });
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
      if (&message.inlet().engine != &engine) continue;
      remove(message);
      release(message);
    }
  }
  std::erase_if(claimed_, [&](const auto& claim) {
    const bool dropped = &claim.second->inlet().engine == &engine;
    if (dropped) release(*claim.second);
    return dropped;
  });
}

void Inbox::park(Engine& engine, Connection& connection, const Header& header, Bytes payload) {
  if (connection.inlet == nullptr)
    connection.inlet = new Inlet(*connection.origin, engine, connection);
  Inlet& inlet = *connection.inlet;
  auto* message = new (blocks_.allocate(sizeof(Parked) + payload.size())) Parked;
  message->sender = &inlet;
  message->tag = header.tag;
  message->data = header.data;
  message->id = header.id;
  message->size = payload.size() & 0x7FFFFF;
  message->is_offer = header.op == Op::kOffer;
  message->flags = header.flags;
  copy_bytes(message + 1, payload.data(), payload.size());
  ++inlet.messages;
  inlet.owed_answers += message->wants_answer() ? 1 : 0;
  inlet.origin->parked_bytes += cost_of(*message);
  parked_bytes_ += cost_of(*message);
  try {
    queue_of(*message).add(*message);
  } catch (...) {
    release(*message);
    throw;
  }
}

bool Inbox::release(Parked& message) noexcept {
  Inlet& inlet = message.inlet();
  const bool was_full = parked_bytes_ > cap_;
  const bool was_flooding = is_flooding(*inlet.origin);
  parked_bytes_ -= cost_of(message);
  inlet.origin->parked_bytes -= cost_of(message);
  const bool eased =
      was_full && (parked_bytes_ <= cap_ || (was_flooding && !is_flooding(*inlet.origin)));
  inlet.owed_answers -= message.wants_answer() ? 1 : 0;
  --inlet.messages;
  blocks_.release(&message, sizeof(Parked) + message.size);
  drop_if_unused(&inlet);
  return eased;
}

Parked* Inbox::find_unanswered(const Connection& connection, uint32_t id) noexcept {
  if (connection.inlet == nullptr || connection.inlet->owed_answers == 0) return nullptr;
  for (Queues& queues : queues_) {
    Unexpected* found = queues.unexpected.all().find([&](const Unexpected& waiting) {
      const auto& message = static_cast<const Parked&>(waiting);
      return message.id == id && message.connection() == &connection;
    });
    if (found != nullptr) return static_cast<Parked*>(found);
  }
  return nullptr;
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
  Inlet* inlet = std::exchange(connection.inlet, nullptr);
  if (inlet == nullptr) return;
  inlet->connection = nullptr;
  drop_if_unused(inlet);
}

}  // namespace weft::verbs::rdm
