#include "prov/rdm/protocol/emulation.hpp"

#include "prov/rdm/operation.hpp"

namespace weft::rdm::emulation {

bool advance(Flow& flow, Context& rma) noexcept {
  KeptAccess& access = *rma.access;
  if (awaits_reply(rma)) return false;
  if (rma.status != Status::kOk || access.posted == access.size) return true;
  const bool reads = (rma.flags & FI_READ) != 0;
  Request request{.target = access.remote_from(access.posted),
                  .kind = reads ? Request::Kind::kRead : Request::Kind::kWrite,
                  .last = 1};
  const size_t room = payload_limit(rma, flow.limits().eager_size) - sizeof request;
  request.target.length = request.size =
      static_cast<uint32_t>(std::min<uint64_t>(room, request.target.length));
  SmallVector<iovec> data;
  if (!reads && !find_payload(rma, access.size, access.posted, request.size, data))
    return rma.status = rma.device->status(), true;
  std::array<iovec, 1 + kIovLimit> payload{make_iov(&request, sizeof request)};
  std::ranges::copy(data.all(), payload.begin() + 1);
  const Packet packet{{.op = Op::kRepeat}, {payload.data(), 1 + data.count}, request.packet_size()};
  if (flow.post_for(rma, [&] { return flow.send_unnumbered(packet); }))
    access.posted += request.size;
  return false;
}

void on_reply(Flow& flow, Context& rma, const Header& reply, Bytes fetched) noexcept {
  KeptAccess& access = *rma.access;
  rma.status = status_of(static_cast<Request::Result>(reply.data));
  const bool has_data = (rma.flags & FI_READ) != 0 && rma.status == Status::kOk;
  if (fetched.size() != (has_data ? access.posted - access.fetched : 0))
    return flow.reject("a reply of the wrong length");
  rma.write(rma.iovs(), access.fetched, fetched);
  access.fetched = access.posted;
  flow.schedule();
}

}  // namespace weft::rdm::emulation
