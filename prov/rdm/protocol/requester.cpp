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

// Those of an atomic go into `copies` if any buffer is device memory.
bool find_operands(const Context& operation, const Request& request,
                   std::array<SmallVector<iovec>, 2>& operands,
                   std::array<std::vector<std::byte>, 2>& copies) noexcept {
  const KeptAccess& access = *operation.access;
  if (request.kind == Request::Kind::kWrite)
    return find_payload(operation, access.size, access.posted, request.size, operands[0]);
  for (size_t i = 0; i < request.operands(); ++i) {
    operands[i] =
        slice(i == 0 ? operation.iovs() : access.compare.all(), access.posted, request.size);
    if (!operation.device) continue;
    if (!operation.device->read(operands[i].all(), copies[i])) return false;
    operands[i] = {{make_iov(copies[i].data(), copies[i].size())}, 1};
  }
  return true;
}

}  // namespace

bool Requester::start(Context& operation) noexcept {
  for (bool last = false; !last;) {
    if (operation.access->may_share && wait_for_share(operation)) return false;
    Request request = next_request(operation);
    if ((request.has_reply() || operation.device) && replies_due_ == kMostReplies) return false;
    if (!send(operation, request)) return false;
    operation.kind = OpKind::kServed;
    operation.access->posted += request.size;
    partial_ = &operation;
    if (request.has_reply()) ++replies_due_;
    last = request.last != 0;
  }
  if ((operation.flags & FI_READ) == 0) settle(operation);
  if ((operation.flags & FI_RMA) != 0) ++rma_count_;
  requested_.push_back(*std::exchange(partial_, nullptr));
  return true;
}

Request Requester::next_request(const Context& operation) const noexcept {
  const KeptAccess& access = *operation.access;
  Request request{.target = access.remote_from(access.posted),
                  .kind = request_kind_of(operation),
                  .datatype = static_cast<uint8_t>(access.datatype),
                  .op = static_cast<uint8_t>(access.op)};
  size_t room = (payload_limit(operation, flow_.limits().eager_size) - sizeof request) /
                std::max<size_t>(request.operands(), 1);
  if (room < request.target.length) room -= room % request.element_size();
  request.size = static_cast<uint32_t>(std::min<uint64_t>(room, request.target.length));
  request.last = access.posted + request.size == access.size ? 1 : 0;
  return request;
}

// Between the GPUs of a host, the runtime at the data's destination copies a segment at a time. If
// it cannot, the data goes in packets after all, so nothing else is sent meanwhile.
bool Requester::wait_for_share(Context& operation) noexcept {
  constexpr uint64_t kMostBytes = 1 << 30;
  if (shared_bytes_ != 0) return true;
  KeptAccess& access = *operation.access;
  const Segment target = access.remote_from(access.posted);
  const auto size = static_cast<uint32_t>(std::min(target.length, kMostBytes));
  const LinkLimits& limits = flow_.limits();
  const bool suits = limits.is_local && (operation.flags & FI_RMA) != 0 &&
                     size > limits.eager_size && operation.device &&
                     (limits.peer_serves_rma || target.key >= kFirstUnlistedKey) &&
                     operation.device->can_share(operation.iovs(), access.size);
  const bool reads = (operation.flags & FI_READ) != 0;
  const std::optional<hmem::Share> share =
      suits && !reads ? operation.device->share(operation.iovs(), access.posted, size)
                      : std::nullopt;
  if (!suits || (!reads && !share)) return access.may_share = false;
  const Request request{target, size,
                        reads ? Request::Kind::kSharedRead : Request::Kind::kSharedWrite};
  const std::array payload{make_iov(&request, sizeof request),
                           share ? make_iov(&*share, sizeof *share) : iovec{}};
  if (replies_due_ != 0 || !flow_.send({{.op = Op::kRequest}, payload, request.packet_size()}))
    return true;
  operation.kind = OpKind::kServed;
  partial_ = &operation;
  shared_bytes_ = size;
  replies_due_ = 1;
  return true;
}

// After a refusal, only the last request is left to send.
void Requester::on_share_reply(Context& operation, Request::Result result, Bytes share) noexcept {
  KeptAccess& access = *operation.access;
  const uint32_t size = std::exchange(shared_bytes_, 0);
  flow_.schedule();
  if (operation.status != Status::kOk) access.posted = access.size;
  access.may_share = result == Request::Result::kDone &&
                     ((operation.flags & FI_READ) == 0 ||
                      operation.device->copy_from(share, operation.iovs(), access.posted, size));
  if (access.may_share) access.fetched = access.posted += size;
}

// If its device memory fails, the operation ends with a request that no region allows.
bool Requester::send(const Context& operation, Request& request) noexcept {
  std::array<SmallVector<iovec>, 2> operands;
  std::array<std::vector<std::byte>, 2> copies;
  if (!find_operands(operation, request, operands, copies)) {
    request = {.target = {UINT64_MAX, UINT64_MAX}, .last = 1};
    operands = {};
  }
  std::array<iovec, 1 + 2 * kIovLimit> payload{make_iov(&request, sizeof request)};
  size_t count = 1;
  for (const SmallVector<iovec>& parts : operands) {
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
  const auto result = static_cast<Request::Result>(reply.data);
  if (const Status status = status_of(result); status != Status::kOk) operation->status = status;
  if (shared_bytes_ != 0) return on_share_reply(*operation, result, fetched);
  const bool refused = operation->status != Status::kOk;
  if (fetched.size() > lacking || (last && !refused && fetched.size() != lacking))
    return flow_.reject("a reply of the wrong length");
  operation->write(operation->results(), access.fetched, fetched);
  access.fetched += fetched.size();
  if (!last) return;
  requested_.remove(*operation);
  if ((operation->flags & FI_RMA) != 0) --rma_count_;
  reporter_.counters.errors += refused ? 1 : 0;
  reporter_.finish(held, *operation);
}

}  // namespace weft::rdm
