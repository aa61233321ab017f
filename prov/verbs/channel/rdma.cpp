#include "prov/verbs/channel/rdma.hpp"

#include "core/log.hpp"
#include "prov/rdm/operation.hpp"
#include "prov/verbs/channel/copy_choice.hpp"
#include "prov/verbs/mr.hpp"

namespace weft::verbs::channel {
namespace {

// Several of this size fill any link, and small packets get a turn between them.
constexpr size_t kLargestPiece = size_t{16} << 20;

// Copying a little costs less than registering it. But on iWARP the target of a read has to be open
// to the peer's writes, which the rail's buffers must not be.
bool is_copied(const Context& operation, const Device& device, size_t eager_size) noexcept {
  const KeptAccess& access = *operation.access;
  const bool reads = (operation.flags & (FI_READ | FI_RECV)) != 0;
  if (access.size != 0 && (operation.device || (reads && device.iwarp))) return false;
  return access.remote.count <= 1 && access.size <= eager_size;
}

// The local keys of an operation's buffers.
struct Keyed : Registrations {
  std::array<uint32_t, kIovLimit> keys{};
};

// False if they are better copied, are out of reach, or locked memory has run out. It throws for
// any other cause, such as an unmapped address. To copy the data of an RMA read would need the
// target's process.
bool register_buffers(Context& operation, const ProtectionDomain& protection, int rights) {
  auto made = std::make_unique<Keyed>();
  const SmallVector<iovec> used = slice(operation.iovs(), 0, operation.access->size);
  const bool may_copy = (operation.flags & FI_READ) == 0 && !operation.device;
  size_t size = operation.access->size;
  for (size_t i = 0; i < operation.iov_count; ++i) {
    const iovec part{operation.iov[i].iov_base, std::min(operation.iov[i].iov_len, size)};
    size -= part.iov_len;
    if (part.iov_len == 0) continue;
    if (operation.region_of(part) != nullptr) {
      const auto key =
          DeviceRegion::key_for(*operation.device, part, protection, DeviceRegion::Use::kLocal);
      if (!key) return false;
      made->keys[i] = *key;
      continue;
    }
    if (const auto key = Mr::key_for(operation.access->descriptors[i], part, rights, protection)) {
      made->keys[i] = *key;
      continue;
    }
    Pin& pin = made->regions[i];
    if (may_copy &&
        on_miss_for(protection, used.all(), rights) == ProtectionDomain::OnMiss::kRegisterToKeep) {
      pin = protection.cached(part, rights, ProtectionDomain::OnMiss::kRegisterToKeep);
      if (!pin && is_better_copied(protection, used.all(), rights != 0)) return false;
    }
    if (!pin) pin = protection.try_pin(part, rights);
    if (!pin) return protection.fail_unless_short(part.iov_len), false;
    made->keys[i] = pin->lkey;
  }
  operation.attachment = std::move(made);
  return true;
}

Status post_copied_writes(SendPath& sends, Context& write, const Access& target) noexcept {
  KeptAccess& access = *write.access;
  do {
    Segment remote = target.remote_from(access.posted);
    remote.length = std::min<uint64_t>(remote.length, sends.rail().eager_size());
    const Status status =
        sends.write_copy(remote, slice(write.iovs(), access.posted, remote.length).all());
    if (status != Status::kOk) return status;
    access.posted += remote.length;
  } while (access.posted < access.size);
  return Status::kOk;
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
              static_cast<Keyed&>(*operation.attachment).keys[index]};
  ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  access.posted += size;
  sends.rail().count_bytes(size, opcode == IBV_WR_RDMA_READ);
  return sends.post(request, access.posted == access.size ? IBV_SEND_SIGNALED : 0);
}

Status post_data(SendPath& sends, Context& operation, const Access& remote,
                 ibv_wr_opcode opcode) noexcept {
  KeptAccess& access = *operation.access;
  if (!operation.attachment) {
    return opcode == IBV_WR_RDMA_READ ? sends.read_copy(remote.remote_from(0), access.staged)
                                      : post_copied_writes(sends, operation, remote);
  }
  Status status = Status::kOk;
  while (status == Status::kOk && access.posted < access.size) {
    status = sends.can_post() && (opcode != IBV_WR_RDMA_READ || sends.queue().can_read())
                 ? post_piece(sends, operation, opcode, remote.remote_from(access.posted))
                 : Status::kAgain;
  }
  return status;
}

}  // namespace

bool pin_buffers(Context& operation, const Rail& rail, size_t eager_size, int rights) noexcept {
  if (is_copied(operation, rail.device(), eager_size)) return true;
  bool pinned = false;
  operation.status =
      attempt([&] { pinned = register_buffers(operation, rail.protection(), rights); });
  const bool is_write = (operation.flags & (FI_READ | FI_RECV)) == 0;
  return operation.status == Status::kOk && (pinned || (is_write && !operation.device));
}

Status post_rdma(SendPath& sends, Context& operation, const Access& remote,
                 ibv_wr_opcode opcode) noexcept {
  const Segment read_back =
      rdm::awaits_delivery(operation) ? rdm::read_back_of(remote.remote_from(0)) : Segment{};
  if (read_back.length == 0) return post_data(sends, operation, remote, opcode);
  const Status status = operation.access->posted < operation.access->size
                            ? post_data(sends, operation, remote, opcode)
                            : Status::kOk;
  std::byte* unread = nullptr;
  return status == Status::kOk ? sends.read_copy(read_back, unread) : status;
}

}  // namespace weft::verbs::channel
