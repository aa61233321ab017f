#include "transfers.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "arguments.hpp"

namespace weft::python {
namespace {

using Kind = Operation::Kind;

OperationPtr prepare(Kind kind, const Endpoint& endpoint, py::handle buffer, PeerPtr peer) {
  auto operation = std::make_shared<Operation>(kind);
  const bool fills = kind == Kind::kRecv || kind == Kind::kRead;
  operation->buffer.acquire(buffer, fills ? Buffer::Use::kWrite : Buffer::Use::kRead,
                            operation->name(), endpoint.takes_gpu_memory());
  operation->size = operation->buffer.size();
  operation->peer = std::move(peer);
  return operation;
}

OperationPtr post_receive(OperationPtr receive, Endpoint& endpoint, py::handle peer, py::handle tag,
                          py::handle mask) {
  if (!peer.is_none()) receive->peer = to_peer(peer, endpoint);
  if (tag.is_none()) {
    if (!mask.is_none())
      throw py::value_error(receive->name() + std::string(": a mask needs a tag"));
    receive->ignored = ~uint64_t{0};
  } else {
    receive->tag = to_unsigned(tag, "tag");
    receive->ignored = mask.is_none() ? 0 : ~to_unsigned(mask, "mask");
  }
  endpoint.post_receive(receive);
  return receive;
}

// The target would refuse these too, but a device ends the connection over it and gives no reason.
fi_rma_iov locate(const Operation& operation, size_t size, py::handle handle, py::handle offset) {
  const Remote remote = to_remote(handle);
  const uint64_t start = to_unsigned(offset, "offset");
  const auto refuse = [&](const std::string& why) {
    throw py::value_error(operation.name() + (": " + why));
  };
  if (operation.kind != Kind::kRead && !remote.writable) refuse("the region is read-only");
  if (start > remote.size || size > remote.size - start) {
    refuse(std::to_string(size) + " bytes at offset " + std::to_string(start) +
           " do not fit in a region of " + std::to_string(remote.size));
  }
  if (operation.kind == Kind::kFetchAdd && (remote.address + start) % size != 0) {
    refuse("the integer at offset " + std::to_string(start) + " is not aligned to 8 bytes");
  }
  return {remote.address + start, size, remote.key};
}

// A write is done when the target can see it.
OperationPtr start_rma(Kind kind, Endpoint& endpoint, py::handle buffer, py::handle peer,
                       py::handle handle, py::handle offset) {
  OperationPtr operation = prepare(kind, endpoint, buffer, to_peer(peer, endpoint));
  const iovec local{operation->buffer.data(), operation->buffer.size()};
  const fi_rma_iov remote = locate(*operation, local.iov_len, handle, offset);
  const fi_msg_rma message{.msg_iov = &local,
                           .iov_count = 1,
                           .addr = operation->peer->index,
                           .rma_iov = &remote,
                           .rma_iov_count = 1,
                           .context = operation.get()};
  endpoint.post(operation, [&](fid_ep* ep) {
    return kind == Kind::kRead ? fi_readmsg(ep, &message, FI_COMPLETION)
                               : fi_writemsg(ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  });
  return operation;
}

}  // namespace

// Never an inject, whose failure could not be told to its caller. The CQ data is the sequence
// number by which the peer's Matcher orders messages that their receives have returned.
OperationPtr start_send(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag) {
  const uint64_t bits = to_unsigned(tag, "tag");
  OperationPtr send = prepare(Kind::kSend, endpoint, buffer, to_peer(peer, endpoint));
  endpoint.post(send, [&](fid_ep* ep) {
    return fi_tsenddata(ep, send->buffer.data(), send->buffer.size(), nullptr,
                        endpoint.next_sequence(), send->peer->index, bits, send.get());
  });
  return send;
}

OperationPtr start_recv(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag,
                        py::handle mask) {
  return post_receive(prepare(Kind::kRecv, endpoint, buffer, nullptr), endpoint, peer, tag, mask);
}

OperationPtr start_recv_bytes(Endpoint& endpoint, py::handle peer, py::handle tag,
                              py::handle mask) {
  auto receive = std::make_shared<Operation>(Kind::kRecvBytes);
  receive->size = SIZE_MAX;
  return post_receive(std::move(receive), endpoint, peer, tag, mask);
}

OperationPtr start_probe(Endpoint& endpoint, py::handle peer, py::handle tag, py::handle mask) {
  return post_receive(std::make_shared<Operation>(Kind::kProbe), endpoint, peer, tag, mask);
}

OperationPtr start_write(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                         py::handle offset) {
  return start_rma(Kind::kWrite, endpoint, buffer, peer, handle, offset);
}

OperationPtr start_read(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                        py::handle offset) {
  return start_rma(Kind::kRead, endpoint, buffer, peer, handle, offset);
}

OperationPtr start_fetch_add(Endpoint& endpoint, py::handle value, py::handle peer,
                             py::handle handle, py::handle offset) {
  auto add = std::make_shared<Operation>(Kind::kFetchAdd);
  add->addend = to_signed(value, "value");
  add->peer = to_peer(peer, endpoint);
  const fi_rma_iov remote = locate(*add, sizeof add->addend, handle, offset);
  endpoint.post(add, [&](fid_ep* ep) {
    return fi_fetch_atomic(ep, &add->addend, 1, nullptr, &add->fetched, nullptr, add->peer->index,
                           remote.addr, remote.key, FI_INT64, FI_SUM, add.get());
  });
  return add;
}

}  // namespace weft::python
