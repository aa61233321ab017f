// A large message that one side cannot register. The receiver asks for it with kCopy, and it comes
// in packets. Messages are copied in the order in which they were asked for.

#include "prov/verbs/rdm/engine.hpp"
#include "prov/verbs/rdm/exposure.hpp"

namespace weft::verbs::rdm {

bool Engine::post_copy_requests(Connection& connection) noexcept {
  while (!connection.wanting.empty() && connection.can_send(Op::kCopy, 0)) {
    Context& receive = *connection.wanting.pop_front();
    connection.filling.push_back(receive);
    send_control(connection, {.op = Op::kCopy, .id = receive.id, .data = receive.access->size});
  }
  return connection.wanting.empty();
}

void Engine::on_copy_request(Connection& connection, const Header& header) {
  const Context* send = connection.find_unanswered(header.id);
  Exposure* exposure = send != nullptr ? Exposure::of(*send) : nullptr;
  if (exposure == nullptr || exposure->to_copy != 0 || header.data == 0 ||
      header.data > send->capacity) {
    return fail_for_violation(connection, "a request for what was not offered");
  }
  exposure->to_copy = header.data;
  connection.copying.push_back(*exposure);
  stall(connection);
}

bool Engine::post_chunks(Connection& connection) noexcept {
  while (!connection.copying.empty()) {
    Exposure& exposure = connection.copying.front();
    const size_t size = std::min(connection.eager_size(), exposure.to_copy - exposure.copied);
    if (!connection.can_send(Op::kChunk, size)) return false;
    const Few<iovec> parts = slice(exposure.send.iovs(), exposure.copied, size);
    const Status status = connection.send({.op = Op::kChunk}, parts.all(), size, false);
    if (status != Status::kOk) fail(connection, status);
    exposure.copied += size;
    if (exposure.copied == exposure.to_copy) connection.copying.remove(exposure);
  }
  return true;
}

void Engine::on_chunk(Connection& connection, Bytes payload) {
  KeptAccess* access = connection.filling.empty() ? nullptr : connection.filling.front().access;
  if (access == nullptr || payload.size() > access->size - access->fetched) {
    return fail_for_violation(connection, "data that was not asked for");
  }
  scatter(slice(connection.filling.front().iovs(), access->fetched, payload.size()).all(), payload);
  access->fetched += payload.size();
  if (access->fetched == access->size) answer(*connection.filling.pop_front(), connection);
}

}  // namespace weft::verbs::rdm
