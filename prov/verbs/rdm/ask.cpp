// Asking the target's CPU for an atomic, or for RMA that it must see. An operation goes as one
// request for each packet's worth. Those that fetch get a reply, as does the last.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

Request::Kind kind_of(const Context& operation) noexcept {
  const bool fetches = (operation.flags & FI_READ) != 0;
  if ((operation.flags & FI_ATOMIC) == 0)
    return fetches ? Request::Kind::kRead : Request::Kind::kWrite;
  if (!fetches) return Request::Kind::kAtomic;
  return operation.access->op >= FI_CSWAP && operation.access->op <= FI_MSWAP
             ? Request::Kind::kCompare
             : Request::Kind::kFetch;
}

Request next_request(const Connection& route, const Context& operation) noexcept {
  const KeptAccess& access = *operation.access;
  Request request{.target = access.remote_from(access.posted),
                  .kind = kind_of(operation),
                  .datatype = static_cast<uint8_t>(access.datatype),
                  .op = static_cast<uint8_t>(access.op)};
  size_t room = (route.eager_size() - sizeof request) / std::max<size_t>(request.operands(), 1);
  if (room < request.target.length) room -= room % request.element_size();
  request.size = static_cast<uint32_t>(std::min<uint64_t>(room, request.target.length));
  request.last = access.posted + request.size == access.size ? 1 : 0;
  return request;
}

Status send_request(Connection& route, const Context& operation, const Request& request) noexcept {
  std::array<iovec, 1 + 2 * kIovLimit> payload{make_iov(&request, sizeof request)};
  size_t count = 1;
  const std::array<Iovs, 2> operands{operation.iovs(), operation.access->compare.all()};
  for (size_t i = 0; i < request.operands(); ++i) {
    const Few<iovec> parts = slice(operands[i], operation.access->posted, request.size);
    for (const iovec& part : parts.all()) payload[count++] = part;
  }
  Header header = Header::for_message(operation.flags, 0, operation.data);
  header.op = Op::kRequest;
  return route.send(header, {payload.data(), count}, request.packet_size(), false);
}

}  // namespace

bool Engine::ask(Connection& route, Context& operation) noexcept {
  for (bool last = false; !last;) {
    const Request request = next_request(route, operation);
    if (!route.can_send(Op::kRequest, request.packet_size())) return false;
    if (request.has_reply() && route.replies_due == kMostReplies) return false;
    if (const Status status = send_request(route, operation, request); status != Status::kOk) {
      fail(route, status);
      return false;
    }
    route.replies_due += request.has_reply() ? 1 : 0;
    route.asking = &operation;
    operation.access->posted += request.size;
    last = request.last != 0;
  }
  route.asked.push_back(*std::exchange(route.asking, nullptr));
  return true;
}

// Replies come in the order of their requests.
void Engine::on_reply(Held& held, Connection& connection, const Header& header, Bytes payload) {
  const bool last = (header.flags & Header::kLast) != 0;
  if (connection.replies_due == 0 || (last && connection.asked.empty()) ||
      (connection.asked.empty() && connection.asking == nullptr)) {
    return fail_for_violation(connection, "a reply to no request");
  }
  --connection.replies_due;
  Context& operation = connection.asked.empty() ? *connection.asking : connection.asked.front();
  KeptAccess& access = *operation.access;
  const size_t lacking = (operation.flags & FI_READ) != 0 ? access.posted - access.fetched : 0;
  if (header.data != 0) {
    operation.status = Status::kNoAccess;
    counters_.errors += last ? 1 : 0;
  }
  if (payload.size() > lacking ||
      (last && operation.status == Status::kOk && payload.size() != lacking)) {
    return fail_for_violation(connection, "a reply of the wrong length");
  }
  scatter(slice(operation.results(), access.fetched, payload.size()).all(), payload);
  access.fetched += payload.size();
  if (last) finish(held, *connection.asked.pop_front());
}

}  // namespace weft::verbs::rdm
