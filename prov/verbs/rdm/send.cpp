// Operations that cannot take the express path, and the backlog.

#include "core/transfer_ops.hpp"
#include "prov/verbs/rdm/engine.hpp"
#include "util/backoff.hpp"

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

fi_weft_traffic& traffic_of(fi_weft_counters& counters, uint64_t access_flags) noexcept {
  if ((access_flags & FI_ATOMIC) != 0) return counters.atomics;
  return (access_flags & FI_READ) != 0 ? counters.reads : counters.writes;
}

}  // namespace

Status Engine::send(Held& held, const Transfer& transfer) {
  const Status fits =
      check_size(total_size(transfer.iovs), transfer.flags, kInjectSize, kMaxMessage);
  if (fits != Status::kOk) return fits;
  return submit(held, transfer, nullptr);
}

Status Engine::access(Held& held, const Transfer& transfer, const Access& access) {
  const Status fits =
      check_size(total_size(transfer.iovs), transfer.flags, kInjectSize, kMaxMessage);
  const Status status = fits == Status::kOk ? submit(held, transfer, &access) : fits;
  if (status == Status::kOk) count_message(traffic_of(counters_, transfer.flags), access.size);
  return status;
}

Status Engine::dial(Peer& peer) {
  const Status status = peer.connecting ? Status::kOk : connector_.connect(peer.name);
  peer.connecting = status == Status::kOk;
  return status;
}

// An inject's application may not call again, so it cannot be left behind a farewell. That normally
// arrives within microseconds.
Peer* Engine::catch_up(Held& held, const Transfer& transfer) {
  constexpr std::chrono::milliseconds kLongestWait{100};
  Peer* peer = nullptr;
  const auto is_clear = [&] {
    poll(held);
    peer = peers_.find(transfer.address);
    const Connection* route = peer != nullptr && peer->backlog.empty() ? peer->route() : nullptr;
    return route == nullptr || route->parting != Parting::kSaid ||
           (transfer.flags & FI_INJECT) == 0;
  };
  if (!is_clear()) poll_until(Deadline(kLongestWait), is_clear);
  return peer;
}

Status Engine::submit(Held& held, const Transfer& transfer, const Access* access) {
  Peer* peer = peers_.find(transfer.address);
  if (peer == nullptr) return Status::kInvalid;

  // Whatever the send would wait for, only progress brings it. Clients do not always make any.
  const bool at_hand = holding_ != nullptr ? peer == holding_ : peer->express != nullptr;
  if (!at_hand || connector_.has_mail()) {
    peer = catch_up(held, transfer);
    if (peer == nullptr) return Status::kInvalid;
  }
  if (peer->backlog_size >= backlog_limit_) return Status::kAgain;
  if (peer->route() == nullptr) {
    if (const Status status = dial(*peer); status != Status::kOk) return status;
  }

  Context& send =
      access != nullptr ? held.alloc_context(transfer, *access) : held.alloc_context(transfer);
  if (!tx_.observes(send.flags)) send.flags &= ~kRemoteCompletions;
  if ((send.flags & FI_INJECT) != 0) send.keep_copy();
  start_or_enqueue(held, *peer, send);
  return Status::kOk;
}

void Engine::start_or_enqueue(Held& held, Peer& peer, Context& send) {
  const bool more = (send.flags & FI_MORE) != 0;
  const bool was_open = peer.express != nullptr || &peer == holding_;
  if (peer.express != nullptr && !more && try_start(held, *peer.express, send)) return;
  enqueue(peer, send);
  if (was_open && more && peer.backlog_size < Chain::kLength) return hold_for(&peer);
  // The connection may have come up too soon to take a copy of the send along.
  if (was_open || connector_.has_mail()) poll(held);
}

// Meanwhile no send is express, so the next one to any peer has these posted.
void Engine::hold_for(Peer* peer) noexcept {
  holding_ = peer;
  peers_.allow_express(peer == nullptr);
}

void Engine::post_held(Held& held) {
  if (holding_ != nullptr) tend(held);
}

// Any other send has a completion to wait for, so its application will call again.
bool Engine::can_hand_early(const Peer& peer, const Context& send) const noexcept {
  return peer.connecting && send.access == nullptr &&
         (send.flags & (FI_INJECT | FI_COMPLETION | kNotExpress)) == FI_INJECT &&
         peer.handed_early == peer.backlog_size && peer.handed_early < kMostHandedEarly &&
         handed_early_ < Rail::kMostEarlyRequests &&
         std::all_of(rails_.begin(), rails_.end(),
                     [](const auto& rail) { return rail->has_room(); });
}

void Engine::enqueue(Peer& peer, Context& send) {
  if (can_hand_early(peer, send)) {
    static_cast<void>(attempt([&] {
      connector_.send_early(peer.name, packet_of(send));
      ++peer.handed_early;
      ++handed_early_;
    }));
  }
  peer.backlog.push_back(send);
  ++peer.backlog_size;
  peer.express = nullptr;
  if (Connection* route = peer.route()) {
    if (!route->has_credits()) ++counters_.credit_stalls;
    stall(*route);
  }
}

bool Engine::flush_backlog(Held& held, Connection& route) {
  Peer& peer = *route.peer;
  while (Context* next = peer.backlog.pop_front()) {
    if (!try_start(held, route, *next)) {
      peer.backlog.push_front(*next);
      break;
    }
    --peer.backlog_size;
  }
  update_express(peer);
  return peer.backlog.empty();
}

// Returns false if the operation, or the rest of it, has to wait.
bool Engine::try_start(Held& held, Connection& route, Context& send) {
  if (!route.takes_operations() || ((send.flags & FI_FENCE) != 0 && !route.idle())) return false;
  send.flags &= ~FI_FENCE;
  watch(route);
  if (send.access != nullptr) {
    return (send.flags & FI_ATOMIC) != 0 || route.peer_serves_rma() ? ask(route, send)
                                                                    : start_rdma(held, route, send);
  }
  const bool eager = send.capacity <= route.eager_size();
  if (!(eager ? route.can_send(Op::kEager, send.capacity) : can_offer(route, send))) return false;
  eager ? send_eager(held, route, send) : send_offer(held, route, send);
  return true;
}

// The data is copied, so by default the send is complete as soon as it is posted.
void Engine::send_eager(Held& held, Connection& route, Context& send) {
  count_message(counters_.sent_eager, send.capacity);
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
  if (status != Status::kOk || !(awaited || route.sends().chaining()))
    return finish(held, send, status);
  send.order = route.sends().posted();
  awaited ? route.await(send) : chained_.push_back(send);
}

}  // namespace weft::verbs::rdm
