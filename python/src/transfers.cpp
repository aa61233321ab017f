#include "transfers.hpp"

#include <rdma/fi_tagged.h>

#include "arguments.hpp"

namespace weft::python {
namespace {

using Kind = Operation::Kind;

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

}  // namespace

OperationPtr prepare(Kind kind, const Endpoint& endpoint, py::handle buffer, PeerPtr peer) {
  auto operation = std::make_shared<Operation>(kind);
  const bool fills = kind == Kind::kRecv || operation->is_read();
  operation->buffer.acquire(buffer, fills ? Buffer::Use::kWrite : Buffer::Use::kRead,
                            operation->name(), endpoint.takes_gpu_memory());
  operation->size = operation->buffer.size();
  operation->peer = std::move(peer);
  return operation;
}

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

OperationPtr start_recv_notice(Endpoint& endpoint, py::handle peer, py::handle tag,
                               py::handle mask) {
  return post_receive(std::make_shared<Operation>(Kind::kRecvNotice), endpoint, peer, tag, mask);
}

}  // namespace weft::python
