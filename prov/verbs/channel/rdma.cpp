#include "prov/verbs/channel/rdma.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

// Several of this size fill any link, and small packets get a turn between them.
constexpr size_t kLargestPiece = size_t{16} << 20;

// Copying a little costs less than registering it. But on iWARP the target of a read has to be open
// to the peer's writes, which the rail's buffers must not be.
bool is_copied(const Context& operation, const Device& device, size_t eager_size) noexcept {
  const KeptAccess& access = *operation.access;
  const bool reads = (operation.flags & (FI_READ | FI_RECV)) != 0;
  if (reads && device.iwarp && access.size != 0) return false;
  return access.remote.count <= 1 && access.size <= eager_size;
}

// False if locked memory has run out. It throws for any other cause, such as an unmapped address.
bool register_buffers(Context& operation, const ProtectionDomain& protection, int rights) {
  auto made = std::make_unique<Registrations>();
  size_t size = operation.access->size;
  for (size_t i = 0; i < operation.iov_count; ++i) {
    const iovec part{operation.iov[i].iov_base, std::min(operation.iov[i].iov_len, size)};
    size -= part.iov_len;
    if (part.iov_len == 0) continue;
    made->regions[i] = protection.try_pin(part, rights);
    if (made->regions[i]) continue;
    protection.fail_unless_short(part.iov_len);
    return false;
  }
  operation.attachment = std::move(made);
  return true;
}

// Posts as much as lies in one buffer and one segment.
Status post_piece(SendPath& sends, Context& operation, ibv_wr_opcode opcode,
                  const Segment& remote) noexcept {
  KeptAccess& access = *operation.access;
  size_t index = 0;
  size_t offset = access.posted;
  for (; offset >= operation.iov[index].iov_len; ++index) offset -= operation.iov[index].iov_len;
  const iovec& local = operation.iov[index];
  const size_t size = std::min({local.iov_len - offset, remote.length, kLargestPiece,
                                size_t{sends.rail().device().max_message}});
  ibv_sge sge{reinterpret_cast<uintptr_t>(local.iov_base) + offset, static_cast<uint32_t>(size),
              static_cast<Registrations&>(*operation.attachment).regions[index]->lkey};
  ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  access.posted += size;
  return sends.post(request, access.posted == access.size ? IBV_SEND_SIGNALED : 0);
}

}  // namespace

bool pin_buffers(Context& operation, const Rail& rail, size_t eager_size, int rights) noexcept {
  if (is_copied(operation, rail.device(), eager_size)) return true;
  bool pinned = false;
  operation.status =
      attempt([&] { pinned = register_buffers(operation, rail.protection(), rights); });
  return pinned;
}

Status post_rdma(SendPath& sends, Context& operation, ibv_wr_opcode opcode) noexcept {
  KeptAccess& access = *operation.access;
  if (!operation.attachment) {
    const Segment remote = access.remote_from(access.posted);
    return opcode == IBV_WR_RDMA_READ ? sends.read_copy(remote, access.staged)
                                      : sends.write_copy(remote, operation.iovs());
  }
  Status status = Status::kOk;
  while (status == Status::kOk && access.posted < access.size) {
    status = sends.can_post()
                 ? post_piece(sends, operation, opcode, access.remote_from(access.posted))
                 : Status::kAgain;
  }
  return status;
}

}  // namespace weft::verbs::channel
