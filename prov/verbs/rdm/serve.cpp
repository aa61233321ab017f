// Carrying out peers' requests, in the order of their arrival.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

void carry_out(const Request& request, std::byte* target, const std::byte* operands,
               std::byte* result) noexcept {
  if (request.kind == Request::Kind::kWrite) return copy_bytes(target, operands, request.size);
  if (request.kind == Request::Kind::kRead) return copy_bytes(result, target, request.size);
  apply_atomic(static_cast<fi_datatype>(request.datatype), static_cast<fi_op>(request.op),
               {target, request.operands() > 0 ? operands : nullptr,
                request.operands() > 1 ? operands + request.size : nullptr, result, request.size});
}

}  // namespace

void Engine::on_request(Connection& connection, const Header& header, Bytes payload) {
  const std::optional<Request> request = Request::parse(payload, connection.eager_size());
  if (!request) return fail_for_violation(connection, "a malformed request");
  Reply* reply = nullptr;
  if (request->has_reply()) {
    if (connection.replies.size() == kMostReplies)
      return fail_for_violation(connection, "too many requests");
    const Status status = attempt([&] {
      reply = &connection.replies.add(reply_blocks_, request->fetches() ? request->size : 0);
    });
    if (status != Status::kOk) return fail_deaf(connection, status);
    stall(connection);
  }
  Serving& serving = connection.serving;
  if (!serving.refused)
    serving.refused = !serve(serving, *request, payload.data() + sizeof(Request),
                             request->fetches() ? reply->data() : nullptr);
  if (reply == nullptr) return;
  reply->refused = serving.refused;
  reply->last = request->last != 0;
  if (reply->last) end_serving(connection, header, *request);
}

// Returns whether the region allowed it. The first request of a segment checks all of its range.
bool Engine::serve(Serving& serving, const Request& request, const std::byte* operands,
                   std::byte* result) {
  if (request.is_atomic() && domain_.has_device_atomics()) return false;
  if (request.target.length == 0) return true;
  const uint64_t rights =
      (request.fetches() ? FI_REMOTE_READ : 0) | (request.operands() != 0 ? FI_REMOTE_WRITE : 0);
  const Status status = domain_.regions().reach(request.target, rights, [&](std::byte* target) {
    carry_out(request, target, operands, result);
  });
  serving.bytes += request.size;
  const bool wrote_segment = request.operands() != 0 && request.size == request.target.length;
  if (wrote_segment && serving.written.count < kIovLimit) serving.written.push(request.target.key);
  return status == Status::kOk;
}

void Engine::end_serving(Connection& connection, const Header& header,
                         const Request& request) noexcept {
  const Serving served = std::exchange(connection.serving, {});
  if (served.refused) return;
  if (domain_.serves_rma()) domain_.regions().count_write(served.written);
  const uint64_t flags = (request.is_atomic() ? FI_ATOMIC : FI_RMA) |
                         (request.fetches() ? FI_REMOTE_READ : FI_REMOTE_WRITE) |
                         ((header.flags & Header::kHasData) != 0 ? FI_REMOTE_CQ_DATA : 0);
  report_remote(connection, flags, served.bytes, header.data);
}

// It is counted, and has an entry if it has CQ data.
void Engine::report_remote(const Connection& connection, uint64_t flags, size_t size,
                           uint64_t data) noexcept {
  const bool has_entry = (flags & FI_REMOTE_CQ_DATA) != 0;
  if (!has_entry && !rx_.counting) return;
  Context event{};
  event.flags = flags | (has_entry ? FI_COMPLETION : 0);
  event.capacity = event.received = size;
  event.data = data;
  rx_.report(event, has_entry ? describe_source(connection.origin) : Detail());
}

bool Engine::post_replies(Connection& connection) noexcept {
  while (Reply* reply = connection.replies.first()) {
    const iovec payload{reply->data(), reply->refused ? 0 : reply->size};
    if (!connection.can_send(Op::kReply, payload.iov_len)) return false;
    const Header header{.op = Op::kReply,
                        .flags = reply->last ? uint8_t{Header::kLast} : uint8_t{0},
                        .data = reply->refused};
    const Status status = connection.send(header, {&payload, 1}, payload.iov_len, false);
    if (status != Status::kOk) fail(connection, status);
    connection.replies.drop_first(reply_blocks_);
  }
  return true;
}

}  // namespace weft::verbs::rdm
