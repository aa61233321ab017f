// Sends that cannot take the express path, and the backlog.

#include "core/transfer_ops.hpp"
#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

constexpr size_t kMostHandedEarly = 16;

Header header_of(const Context& send) noexcept {
  return Header::for_message(send.flags, send.tag, send.data);
}

std::vector<std::byte> packet_of(const Context& send) {
  const Header header = header_of(send);
  std::vector<std::byte> packet(sizeof header + send.capacity);
  std::memcpy(packet.data(), &header, sizeof header);
  gather(packet.data() + sizeof header, send.iovs());
  return packet;
}

}  // namespace

Status Engine::send(Held& held, const Transfer& transfer) {
  const Status fits =
      check_size(total_size(transfer.iovs), transfer.flags, kInjectSize, kMaxMessage);
  if (fits != Status::kOk) return fits;
  Peer* peer = peers_.find(transfer.address);
  if (peer == nullptr) return Status::kInvalid;

  // Whatever the send would wait for, only progress brings it. Clients do not always make any.
  if (peer->express == nullptr || connector_.has_mail()) poll(held);
  if (peer->backlog_size >= backlog_limit_) return Status::kAgain;
  if (peer->route() == nullptr && !peer->connecting) {
    const Status status = connector_.connect(peer->address);
    if (status != Status::kOk) return status;
    peer->connecting = true;
  }

  Context& send = held.alloc_context(transfer);
  if ((send.flags & FI_COMPLETION) == 0) send.flags &= ~kRemoteCompletions;
  if (peer->express != nullptr && can_start(*peer->express, send)) {
    start_send(held, *peer->express, send);
    return Status::kOk;
  }
  const bool was_open = peer->express != nullptr;
  enqueue(*peer, send);
  if (was_open) poll(held);
  return Status::kOk;
}

// Any other send has a completion to wait for, so its application will call again.
bool Engine::can_hand_early(const Peer& peer, const Context& send) const noexcept {
  return peer.connecting && (send.flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT &&
         peer.handed_early == peer.backlog_size && peer.handed_early < kMostHandedEarly &&
         handed_early_ < Rail::kMostEarlyRequests &&
         std::all_of(rails_.begin(), rails_.end(),
                     [](const auto& rail) { return rail->has_room(); });
}

void Engine::enqueue(Peer& peer, Context& send) {
  if ((send.flags & FI_INJECT) != 0) send.keep_copy();
  if (can_hand_early(peer, send)) {
    static_cast<void>(attempt([&] {
      connector_.send_early(peer.address, packet_of(send));
      ++peer.handed_early;
      ++handed_early_;
    }));
  }
  peer.backlog.push_back(send);
  ++peer.backlog_size;
  peer.express = nullptr;
  if (Connection* route = peer.route()) stall(*route);
}

bool Engine::flush_backlog(Held& held, Connection& route) {
  Peer& peer = *route.peer;
  while (!peer.backlog.empty() && can_start(route, peer.backlog.front())) {
    --peer.backlog_size;
    start_send(held, route, *peer.backlog.pop_front());
  }
  update_express(peer);
  return peer.backlog.empty();
}

bool Engine::can_start(const Connection& route, const Context& send) noexcept {
  return send.capacity <= route.eager_size() ? route.can_send(Op::kEager, send.capacity)
                                             : route.can_send(Op::kOffer, offer_size(send));
}

// The data is copied, so by default the send is complete as soon as it is posted.
void Engine::start_send(Held& held, Connection& route, Context& send) {
  if (send.capacity > route.eager_size()) return send_offer(held, route, send);
  Header header = header_of(send);
  // On iWARP the device's completion does not say that anything has arrived.
  const uint64_t needs_answer = route.rail().device().iwarp ? kRemoteCompletions : kAnswered;
  const bool answered = (send.flags & needs_answer) != 0;
  if (answered) {
    const Status status = attempt([&] { route.expect_answer(send); });
    if (status != Status::kOk) return finish(held, send, status);
    header.flags |= Header::kWantsDone;
    if ((send.flags & FI_MATCH_COMPLETE) == 0) header.flags |= Header::kDoneOnArrival;
    header.id = send.id;
  }
  const bool awaited = !answered && (send.flags & FI_TRANSMIT_COMPLETE) != 0;
  const Status status = route.send(header, send.iovs(), send.capacity, awaited);
  if (status != Status::kOk) fail(route, status);
  if (answered) return;
  awaited&& status == Status::kOk ? route.await(send) : finish(held, send, status);
}

}  // namespace weft::verbs::rdm
