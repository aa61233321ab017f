#include "softverbs/directory.hpp"

#include <sys/socket.h>

#include "softverbs/cm/socket.hpp"
#include "softverbs/datagram.hpp"
#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

// Queue pair numbers have 24 bits. The first block has the special ones, the last means multicast.
constexpr uint32_t kBlockSize = 4096;
constexpr uint32_t kBlocks = 4094;

std::string name_of_block(uint32_t number) {
  return std::string(kNamePrefix) + "qp/" + std::to_string(number / kBlockSize);
}

}  // namespace

// Numbers are used in turn, so that one is not reused while a peer still remembers it.
uint32_t Directory::add(Qp& qp) {
  for (Block& block : blocks_) {
    for (uint32_t tries = 0; tries < kBlockSize; ++tries) {
      const uint32_t number = block.first + block.next++ % kBlockSize;
      if (qps_.emplace(number, &qp).second) return number;
    }
  }
  Block& block = claim_block();
  return qps_.emplace(block.first + block.next++, &qp).first->first;
}

Directory::Block& Directory::claim_block() {
  Fd socket = open_socket();
  for (uint32_t tries = 0; tries < kBlocks; ++tries) {
    const uint32_t first = (1 + (getpid() + tries) % kBlocks) * kBlockSize;
    if (!bind_name(socket, name_of_block(first))) continue;
    if (::listen(socket.get(), SOMAXCONN) != 0) throw_errno(errno, "listen");
    Block& block = blocks_.emplace_front(*this, std::move(socket), first);
    device_.agent().watch(block.listener.get(), block);
    return block;
  }
  throw_errno(ENOMEM, "queue pair numbers");
}

Qp* Directory::find(uint32_t number) const noexcept {
  const auto found = qps_.find(number);
  return found != qps_.end() ? found->second : nullptr;
}

Fd Directory::call(uint32_t number) {
  Fd socket = open_socket();
  if (!connect_to_name(socket, name_of_block(number)) || !trusted_peer(socket)) return {};
  return socket;
}

std::shared_ptr<Fd> Directory::datagram_route(uint32_t number) {
  std::shared_ptr<Fd>& route = datagram_routes_[number / kBlockSize];
  if (route) return route;
  Fd socket = call(number);
  if (socket && send_message(socket.get(), {.kind = CmMessage::Kind::kReady})) {
    route = std::make_shared<Fd>(std::move(socket));
  }
  return route;
}

void Directory::forget_datagram_route(uint32_t number) noexcept {
  datagram_routes_.erase(number / kBlockSize);
}

void Directory::Block::on_readable() {
  Fd socket = accept_caller(listener);
  if (!trusted_peer(socket)) return;
  Visitor& visitor = directory.visitors_.emplace_back(directory, std::move(socket));
  directory.device_.agent().watch(visitor.socket.get(), visitor);
}

void Directory::Visitor::on_readable() {
  if (sends_datagrams) return directory.receive_datagrams(socket) ? void() : leave();
  const Incoming incoming = receive_message(socket.get());
  if (incoming.what == Incoming::What::kNothing) return;
  if (incoming.what != Incoming::What::kMessage) return leave();
  sends_datagrams = incoming.message.kind == CmMessage::Kind::kReady;
  if (sends_datagrams) return;
  Qp* qp = directory.find(incoming.message.wanted_qp);
  directory.device_.agent().unwatch(socket.get());
  Fd connection = std::move(socket);
  leave();
  if (qp != nullptr && qp->qp_type == IBV_QPT_RC) {
    qp->pairing().on_offer(std::move(connection), incoming);
  }
}

void Directory::Visitor::leave() noexcept {
  directory.device_.agent().unwatch(socket.get());
  directory.visitors_.remove_if([this](const Visitor& other) { return &other == this; });
}

// Returns false when the sender has gone.
bool Directory::receive_datagrams(const Fd& socket) const noexcept {
  constexpr int kDatagramsPerTurn = 64;
  Datagram datagram;
  for (int i = 0; i < kDatagramsPerTurn; ++i) {
    const ssize_t size = recv(socket.get(), &datagram, sizeof datagram, MSG_DONTWAIT);
    if (size < 0) return errno == EAGAIN || errno == EINTR;
    if (static_cast<size_t>(size) < sizeof datagram.header) return false;
    if (Qp* qp = find(datagram.header.destination)) {
      qp->deliver(datagram.header, {datagram.payload.data(), size - sizeof datagram.header});
    }
  }
  return true;
}

}  // namespace weft::softverbs
