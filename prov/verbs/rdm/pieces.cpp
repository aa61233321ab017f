#include "prov/verbs/rdm/pieces.hpp"

namespace weft::verbs::rdm {
namespace {

// Several of this size fill any link, and small packets get a turn between them.
constexpr size_t kLargestPiece = size_t{16} << 20;

}  // namespace

bool register_buffers(Context& operation, const Rail& rail, size_t size, int access) {
  auto made = std::make_unique<Registrations>();
  for (size_t i = 0; i < operation.iov_count; ++i) {
    const iovec part{operation.iov[i].iov_base, std::min(operation.iov[i].iov_len, size)};
    size -= part.iov_len;
    if (part.iov_len == 0) continue;
    made->regions[i] = rail.protection().try_pin(part, access);
    if (made->regions[i]) continue;
    rail.protection().fail_unless_short(part.iov_len);
    return false;
  }
  operation.attachment = std::move(made);
  return true;
}

Status post_piece(Connection& connection, Context& operation, ibv_wr_opcode opcode) {
  KeptAccess& access = *operation.access;
  size_t index = 0;
  size_t offset = access.posted;
  for (; offset >= operation.iov[index].iov_len; ++index) offset -= operation.iov[index].iov_len;
  const iovec& local = operation.iov[index];
  const Segment remote = access.remote_from(access.posted);
  const size_t size = std::min({local.iov_len - offset, remote.length, kLargestPiece,
                                size_t{connection.rail().device().max_message}});
  ibv_sge sge{reinterpret_cast<uintptr_t>(local.iov_base) + offset, static_cast<uint32_t>(size),
              static_cast<Registrations&>(*operation.attachment).regions[index]->lkey};
  ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  access.posted += size;
  return connection.post(request, access.posted == access.size ? IBV_SEND_SIGNALED : 0);
}

}  // namespace weft::verbs::rdm
