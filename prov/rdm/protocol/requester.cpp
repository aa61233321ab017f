#include "prov/rdm/protocol/requester.hpp"

namespace weft::rdm {
namespace {

Request::Kind request_kind_of(const Context& operation) noexcept {
  const bool fetches = (operation.flags & FI_READ) != 0;
  if ((operation.flags & FI_ATOMIC) == 0)
    return fetches ? Request::Kind::kRead : Request::Kind::kWrite;
  if (!fetches) return Request::Kind::kAtomic;
  return operation.access->op >= FI_CSWAP && operation.access->op <= FI_MSWAP
             ? Request::Kind::kCompare
             : Request::Kind::kFetch;
}

}  // namespace

bool Requester::start(Context& operation) noexcept {
  for (bool last = false; !last;) {
    const Request request = next_request(operation);
    if (request.has_reply() && replies_due_ == kMostReplies) return false;
    if (!send(operation, request)) return false;
    operation.kind = OpKind::kServed;
    operation.access->posted += request.size;
    partial_ = &operation;
    replies_due_ += request.has_reply() ? 1 : 0;
    last = request.last != 0;
  }
  rma_count_ += (operation.flags & FI_RMA) != 0 ? 1 : 0;
  requested_.push_back(*std::exchange(partial_, nullptr));
  return true;
}

Request Requester::next_request(const Context& operation) const noexcept {
  const KeptAccess& access = *operation.access;
  Request request{.target = access.remote_from(access.posted),
                  .kind = request_kind_of(operation),
                  .datatype = static_cast<uint8_t>(access.datatype),
                  .op = static_cast<uint8_t>(access.op)};
  size_t room =
      (flow_.limits().eager_size - sizeof request) / std::max<size_t>(request.operands(), 1);
  if (room < request.target.length) room -= room % request.element_size();
  request.size = static_cast<uint32_t>(std::min<uint64_t>(room, request.target.length));
  request.last = access.posted + request.size == access.size ? 1 : 0;
  return request;
}

bool Requester::send(const Context& operation, const Request& request) noexcept {
  std::array<iovec, 1 + 2 * kIovLimit> payload{make_iov(&request, sizeof request)};
  size_t count = 1;
  const std::array<Iovs, 2> operands{operation.iovs(), operation.access->compare.all()};
  for (size_t i = 0; i < request.operands(); ++i) {
    const SmallVector<iovec> parts = slice(operands[i], operation.access->posted, request.size);
    for (const iovec& part : parts.all()) payload[count++] = part;
  }
  return flow_.send(
      {header_of(Op::kRequest, operation), {payload.data(), count}, request.packet_size()});
}

void Requester::on_packet(Held& held, const Header& reply, Bytes fetched) noexcept {
  const bool last = (reply.flags & Header::kLast) != 0;
  Context* operation = !requested_.empty() ? &requested_.front() : last ? nullptr : partial_;
  if (replies_due_ == 0 || operation == nullptr) return flow_.reject("a reply to no request");
  --replies_due_;
  KeptAccess& access = *operation->access;
  const size_t lacking = (operation->flags & FI_READ) != 0 ? access.posted - access.fetched : 0;
  if (reply.data != 0) operation->status = Status::kNoAccess;
  const bool refused = operation->status != Status::kOk;
  if (fetched.size() > lacking || (last && !refused && fetched.size() != lacking))
    return flow_.reject("a reply of the wrong length");
  scatter(slice(operation->results(), access.fetched, fetched.size()).all(), fetched);
  access.fetched += fetched.size();
  if (!last) return;
  requested_.remove(*operation);
  rma_count_ -= (operation->flags & FI_RMA) != 0 ? 1 : 0;
  reporter_.counters.errors += refused ? 1 : 0;
  reporter_.finish(held, *operation);
}

}  // namespace weft::rdm
