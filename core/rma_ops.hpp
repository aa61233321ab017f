#pragma once

#include <rdma/fi_rma.h>

#include "core/transfer_ops.hpp"

// Reduces every form of RMA read and write to one call. An endpoint T provides:
//
//   Status access(Held&, const Transfer&, const Access&);   const OpFlags& tx_flags();
namespace weft {

inline Status check_remote_list(const void* list, size_t count) {
  if (list != nullptr && count - 1 < kIovLimit) return Status::kOk;
  return Log().refuse(Status::kInvalid, "rma_iov must have 1 to %zu entries", kIovLimit);
}

template <class T>
struct RmaForms {
  static Status start(T& self, Held& held, Transfer transfer, std::span<const fi_rma_iov> remote) {
    transfer.flags |= FI_RMA;
    if ((transfer.flags & FI_READ) != 0) transfer.flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
    Access access;
    size_t lacking = access.size = total_size(transfer.iovs);
    for (const fi_rma_iov& part : remote)
      access.add_remote({part.addr, part.len, part.key}, lacking);
    if (access.size == 0) access.remote.items[0].key = remote.empty() ? 0 : remote.front().key;
    if (lacking == 0) return self.access(held, transfer, access);
    return Log().refuse(Status::kInvalid, "rma_iov is %zu bytes shorter than msg_iov", lacking);
  }

  template <uint64_t Kind>
  static Status by_message(T& self, Held& held, const fi_msg_rma* message, uint64_t flags) {
    if (message == nullptr) return Log().refuse(Status::kInvalid, "msg is null");
    const Iovs iovs(message->msg_iov, message->iov_count);
    Status status = check_arguments(iovs, flags, self.tx_flags().allowed);
    if (status == Status::kOk) status = check_remote_list(message->rma_iov, message->rma_iov_count);
    if (status != Status::kOk) return status;
    return start(self, held,
                 {iovs, message->desc, message->addr, message->context,
                  flags | self.tx_flags().forced | Kind, message->data},
                 {message->rma_iov, message->rma_iov_count});
  }

  template <uint64_t Kind>
  static Status vectored(T& self, Held& held, const iovec* iov, void** descriptors, size_t count,
                         fi_addr_t peer, uint64_t address, uint64_t key, void* user) {
    const fi_rma_iov remote{address, SIZE_MAX, key};
    const fi_msg_rma message{iov, descriptors, count, peer, &remote, 1, user};
    return by_message<Kind>(self, held, &message, self.tx_flags().defaults);
  }

  static Status single(T& self, Held& held, const fi_rma_iov& remote, const void* buffer,
                       void* descriptor, fi_addr_t peer, void* user, uint64_t flags,
                       uint64_t data) {
    const iovec iov = make_iov(buffer, remote.len);
    return start(self, held, {{&iov, 1}, &descriptor, peer, user, flags, data}, {&remote, 1});
  }

  template <uint64_t Kind>
  static Status plain(T& self, Held& held, const void* buffer, size_t size, void* descriptor,
                      fi_addr_t peer, uint64_t address, uint64_t key, void* user) {
    return single(self, held, {address, size, key}, buffer, descriptor, peer, user,
                  self.tx_flags().implied() | Kind, 0);
  }

  static Status write_data(T& self, Held& held, const void* buffer, size_t size, void* descriptor,
                           uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                           void* user) {
    return single(self, held, {address, size, key}, buffer, descriptor, peer, user,
                  self.tx_flags().implied() | FI_WRITE | FI_REMOTE_CQ_DATA, data);
  }

  static Status inject(T& self, Held& held, const void* buffer, size_t size, fi_addr_t peer,
                       uint64_t address, uint64_t key) {
    return single(self, held, {address, size, key}, buffer, nullptr, peer, nullptr,
                  FI_WRITE | FI_INJECT, 0);
  }

  static Status inject_data(T& self, Held& held, const void* buffer, size_t size, uint64_t data,
                            fi_addr_t peer, uint64_t address, uint64_t key) {
    return single(self, held, {address, size, key}, buffer, nullptr, peer, nullptr,
                  FI_WRITE | FI_INJECT | FI_REMOTE_CQ_DATA, data);
  }
};

template <class T, class Forms = RmaForms<T>>
inline constinit fi_ops_rma rma_ops{
    .size = sizeof(fi_ops_rma),
    .read = op<&Forms::template plain<FI_READ>>,
    .readv = op<&Forms::template vectored<FI_READ>>,
    .readmsg = op<&Forms::template by_message<FI_READ>>,
    .write = op<&Forms::template plain<FI_WRITE>>,
    .writev = op<&Forms::template vectored<FI_WRITE>>,
    .writemsg = op<&Forms::template by_message<FI_WRITE>>,
    .inject = op<&Forms::inject>,
    .writedata = op<&Forms::write_data>,
    .injectdata = op<&Forms::inject_data>,
};

}  // namespace weft
