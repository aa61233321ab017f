#include "rma.hpp"

#include <rdma/fi_atomic.h>

#include "arguments.hpp"
#include "transfers.hpp"

namespace weft::python {
namespace {

using Kind = Operation::Kind;

fi_rma_iov locate(const Operation& operation, py::handle handle, py::handle offset) {
  const Remote remote = to_remote(handle);
  return locate(operation, remote, to_unsigned(offset, "offset"), operation.size);
}

OperationPtr start_rma(Kind kind, Endpoint& endpoint, py::handle buffer, py::handle peer,
                       py::handle handle, py::handle offset, py::handle notify) {
  OperationPtr operation = prepare(kind, endpoint, buffer, to_peer(peer, endpoint));
  const iovec local{operation->buffer.data(), operation->size};
  const fi_rma_iov remote = locate(*operation, handle, offset);
  const fi_msg_rma message{.msg_iov = &local,
                           .iov_count = 1,
                           .addr = operation->peer->index,
                           .rma_iov = &remote,
                           .rma_iov_count = 1,
                           .context = operation.get(),
                           .data = notify.is_none() ? 0 : to_unsigned(notify, "notify")};
  const uint64_t flags = notify.is_none() ? 0 : FI_REMOTE_CQ_DATA;
  endpoint.post(operation, [&](fid_ep* ep) { return post_rma(ep, message, flags); });
  return operation;
}

OperationPtr prepare_atomic(Kind kind, const Endpoint& endpoint, py::handle value,
                            py::handle peer) {
  auto atomic = std::make_shared<Operation>(kind);
  atomic->size = sizeof atomic->operand;
  atomic->operand = to_signed(value, "value");
  atomic->peer = to_peer(peer, endpoint);
  return atomic;
}

}  // namespace

// The target would refuse these too, but a device ends the connection over it and gives no reason.
fi_rma_iov locate(const Operation& operation, const Remote& remote, uint64_t offset, size_t size) {
  const auto refuse = [&](const std::string& why) {
    throw py::value_error(operation.name() + (": " + why));
  };
  if (!operation.is_read() && !remote.writable) refuse("the region is read-only");
  if (offset > remote.size || size > remote.size - offset) {
    refuse(std::to_string(size) + " bytes at offset " + std::to_string(offset) +
           " do not fit in a region of " + std::to_string(remote.size));
  }
  if (operation.is_atomic() && (remote.address + offset) % size != 0) {
    refuse("the integer at offset " + std::to_string(offset) + " is not aligned to 8 bytes");
  }
  return {remote.address + offset, size, remote.key};
}

// A write is done when the target can see it.
ssize_t post_rma(fid_ep* endpoint, const fi_msg_rma& message, uint64_t flags) {
  return static_cast<const Operation*>(message.context)->is_read()
             ? fi_readmsg(endpoint, &message, flags | FI_COMPLETION)
             : fi_writemsg(endpoint, &message, flags | FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

OperationPtr start_write(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                         py::handle offset, py::handle notify) {
  return start_rma(Kind::kWrite, endpoint, buffer, peer, handle, offset, notify);
}

OperationPtr start_read(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                        py::handle offset) {
  return start_rma(Kind::kRead, endpoint, buffer, peer, handle, offset, Py_None);
}

OperationPtr start_fetch_add(Endpoint& endpoint, py::handle value, py::handle peer,
                             py::handle handle, py::handle offset) {
  OperationPtr add = prepare_atomic(Kind::kFetchAdd, endpoint, value, peer);
  const fi_rma_iov remote = locate(*add, handle, offset);
  endpoint.post(add, [&](fid_ep* ep) {
    return fi_fetch_atomic(ep, &add->operand, 1, nullptr, &add->fetched, nullptr, add->peer->index,
                           remote.addr, remote.key, FI_INT64, FI_SUM, add.get());
  });
  return add;
}

OperationPtr start_compare_swap(Endpoint& endpoint, py::handle expected, py::handle value,
                                py::handle peer, py::handle handle, py::handle offset) {
  OperationPtr swap = prepare_atomic(Kind::kCompareSwap, endpoint, value, peer);
  swap->expected = to_signed(expected, "expected");
  const fi_rma_iov remote = locate(*swap, handle, offset);
  endpoint.post(swap, [&](fid_ep* ep) {
    return fi_compare_atomic(ep, &swap->operand, 1, nullptr, &swap->expected, nullptr,
                             &swap->fetched, nullptr, swap->peer->index, remote.addr, remote.key,
                             FI_INT64, FI_CSWAP, swap.get());
  });
  return swap;
}

}  // namespace weft::python
