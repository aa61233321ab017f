// Reduces every form of RMA read and write to Endpoint::access_remote().

#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs::msg {
namespace {

Status start(Endpoint& self, Held& held, Transfer transfer, uint64_t address, uint64_t key) {
  transfer.flags |= FI_RMA;
  if ((transfer.flags & FI_READ) != 0) transfer.flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
  return self.access_remote(held, transfer, address, key);
}

template <uint64_t Kind>
Status by_message(Endpoint& self, Held& held, const fi_msg_rma* message, uint64_t flags) {
  if (message == nullptr || message->rma_iov == nullptr || message->rma_iov_count != 1) {
    return Log().refuse(Status::kInvalid, "msg must name one remote buffer");
  }
  const Iovs iovs(message->msg_iov, message->iov_count);
  const Status status = check_arguments(iovs, flags, self.tx_flags().allowed);
  if (status != Status::kOk) return status;
  return start(self, held,
               {iovs, message->desc, message->addr, message->context,
                flags | self.tx_flags().forced | Kind, message->data},
               message->rma_iov->addr, message->rma_iov->key);
}

template <uint64_t Kind>
Status vectored(Endpoint& self, Held& held, const iovec* iov, void** descriptors, size_t count,
                fi_addr_t peer, uint64_t address, uint64_t key, void* user) {
  const fi_rma_iov remote{.addr = address, .key = key};
  const fi_msg_rma message{iov, descriptors, count, peer, &remote, 1, user};
  return by_message<Kind>(self, held, &message, self.tx_flags().defaults);
}

template <uint64_t Kind>
Status plain(Endpoint& self, Held& held, const void* buffer, size_t size, void* descriptor,
             fi_addr_t peer, uint64_t address, uint64_t key, void* user) {
  const iovec iov = make_iov(buffer, size);
  return vectored<Kind>(self, held, &iov, &descriptor, 1, peer, address, key, user);
}

Status write_data(Endpoint& self, Held& held, const void* buffer, size_t size, void* descriptor,
                  uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key, void* user) {
  const iovec iov = make_iov(buffer, size);
  const uint64_t flags = self.tx_flags().implied() | FI_WRITE | FI_REMOTE_CQ_DATA;
  return start(self, held, {{&iov, 1}, &descriptor, peer, user, flags, data}, address, key);
}

template <uint64_t Flags>
Status inject_data(Endpoint& self, Held& held, const void* buffer, size_t size, uint64_t data,
                   fi_addr_t peer, uint64_t address, uint64_t key) {
  const iovec iov = make_iov(buffer, size);
  return start(self, held, {{&iov, 1}, nullptr, peer, nullptr, FI_WRITE | FI_INJECT | Flags, data},
               address, key);
}

Status inject(Endpoint& self, Held& held, const void* buffer, size_t size, fi_addr_t peer,
              uint64_t address, uint64_t key) {
  return inject_data<0>(self, held, buffer, size, 0, peer, address, key);
}

}  // namespace

constinit fi_ops_rma endpoint_rma_ops{
    .size = sizeof(fi_ops_rma),
    .read = op<&plain<FI_READ>>,
    .readv = op<&vectored<FI_READ>>,
    .readmsg = op<&by_message<FI_READ>>,
    .write = op<&plain<FI_WRITE>>,
    .writev = op<&vectored<FI_WRITE>>,
    .writemsg = op<&by_message<FI_WRITE>>,
    .inject = op<&inject>,
    .writedata = op<&write_data>,
    .injectdata = op<&inject_data<FI_REMOTE_CQ_DATA>>,
};

}  // namespace weft::verbs::msg
