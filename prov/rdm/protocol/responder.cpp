#include "prov/rdm/protocol/responder.hpp"

namespace weft::rdm {
namespace {

void apply(const Request& request, std::byte* target, const std::byte* operands,
           std::byte* result) noexcept {
  if (request.kind == Request::Kind::kWrite) return copy_bytes(target, operands, request.size);
  if (request.kind == Request::Kind::kRead) return copy_bytes(result, target, request.size);
  apply_atomic(static_cast<fi_datatype>(request.datatype), static_cast<fi_op>(request.op),
               {target, request.operands() > 0 ? operands : nullptr,
                request.operands() > 1 ? operands + request.size : nullptr, result, request.size});
}

}  // namespace

void Responder::on_packet(const Source& peer, const Header& header, Bytes payload) {
  const std::optional<Request> request = Request::parse(payload, flow_.limits().eager_size);
  if (!request) return flow_.reject("a malformed request");
  if (request->has_reply() && reply_count_ == kMostReplies)
    return flow_.reject("too many requests");
  Reply* reply =
      request->has_reply() ? &add_reply(request->fetches() ? request->size : 0) : nullptr;
  if (!current_.refused) {
    current_.refused = !carry_out(*request, payload.data() + sizeof(Request),
                                  request->fetches() ? reply->data() : nullptr);
  }
  if (reply == nullptr) return;
  reply->refused = current_.refused;
  reply->last = request->last != 0;
  if (reply->last) end_operation(peer, header, *request);
}

// Returns whether the region allowed it. The first request of a segment checks all of its range.
bool Responder::carry_out(const Request& request, const std::byte* operands, std::byte* result) {
  if (request.is_atomic() && !target_.serves_atomics) return false;
  if (request.target.length == 0) return true;
  const uint64_t rights =
      (request.fetches() ? FI_REMOTE_READ : 0) | (request.operands() != 0 ? FI_REMOTE_WRITE : 0);
  const Status status = target_.regions.reach(
      request.target, rights, [&](std::byte* target) { apply(request, target, operands, result); });
  current_.bytes += request.size;
  const bool wrote_segment = request.operands() != 0 && request.size == request.target.length;
  if (wrote_segment && current_.written_keys.count < kIovLimit)
    current_.written_keys.push(request.target.key);
  return status == Status::kOk;
}

void Responder::end_operation(const Source& peer, const Header& header,
                              const Request& last) noexcept {
  const Operation ended = std::exchange(current_, {});
  if (ended.refused) return;
  if (target_.counts_writes) target_.regions.count_write(ended.written_keys);
  const uint64_t flags = (last.is_atomic() ? FI_ATOMIC : FI_RMA) |
                         (last.fetches() ? FI_REMOTE_READ : FI_REMOTE_WRITE) |
                         ((header.flags & Header::kHasData) != 0 ? FI_REMOTE_CQ_DATA : 0);
  reporter_.report_remote(peer, flags, ended.bytes, header.data);
}

bool Responder::flush() noexcept {
  for (; !idle(); drop_first_reply()) {
    Reply& reply = replies_.front();
    const iovec fetched{reply.data(), reply.refused ? 0 : reply.size};
    const Header header{.op = Op::kReply,
                        .flags = reply.last ? uint8_t{Header::kLast} : uint8_t{0},
                        .data = reply.refused};
    if (!flow_.send({header, {&fetched, 1}, fetched.iov_len})) return false;
  }
  return true;
}

auto Responder::add_reply(uint32_t size) -> Reply& {
  auto* reply = new (target_.reply_blocks.allocate(sizeof(Reply) + size)) Reply;
  reply->size = size;
  replies_.push_back(*reply);
  ++reply_count_;
  flow_.schedule();
  return *reply;
}

void Responder::drop_first_reply() noexcept {
  Reply* reply = replies_.pop_front();
  --reply_count_;
  target_.reply_blocks.release(reply, sizeof(Reply) + reply->size);
}

}  // namespace weft::rdm
