#include "softverbs/pairing.hpp"

#include <poll.h>

#include "softverbs/profile.hpp"
#include "softverbs/qp.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

// Only a stopped process takes longer, and then it counts as absent.
constexpr std::chrono::seconds kAgentAnswers{10};

// The agent needs the mutex to answer, when the peer is in this process.
template <class Fn>
void unlocked(std::unique_lock<std::mutex>& guard, Fn wait) {
  guard.unlock();
  wait();
  guard.lock();
}

}  // namespace

Pairing::Offer::Offer(Pairing& owner, std::shared_ptr<Link> offered)
    : pairing(owner), link(std::move(offered)) {
  pairing.device_.agent().watch(link->socket(), *this);
}

Pairing::Offer::~Offer() { pairing.device_.agent().unwatch(link->socket()); }

void Pairing::Offer::on_readable() {
  const Incoming::What what = receive_message(link->socket()).what;
  if (what == Incoming::What::kNothing) return;
  if (what == Incoming::What::kKick) {
    link->own().kicked = 0;
  } else {
    pairing.device_.agent().unwatch(link->socket());
    link->peer().down = 1;
  }
  if (!in_use) return;
  // An iWARP connection is a TCP stream, whose end reaches even an idle queue pair. The sender sees
  // that end first, so that a refused request gets its own status.
  const bool ended = profile().iwarp && link->peer().down != 0;
  pairing.qp_.advance();
  if (ended) pairing.qp_.fail_and_flush();
}

std::shared_ptr<Link> Pairing::link_to(uint32_t peer, std::unique_lock<std::mutex>& guard) {
  std::shared_ptr<Link> link = take_offer(peer);
  if (link) return link;
  offering_to_ = peer;
  const bool answered = make_offer(peer, guard);
  offering_to_.reset();
  const Deadline deadline(kAgentAnswers);
  while (!(link = take_offer(peer)) && !answered && !deadline.passed()) {
    unlocked(guard, [] { usleep(100); });
  }
  return link;
}

std::shared_ptr<Link> Pairing::take_offer(uint32_t peer) noexcept {
  offers_.remove_if([](const Offer& offer) { return offer.link->peer().down != 0; });
  for (Offer& offer : offers_) {
    if (offer.in_use || offer.link->peer_qp().number != peer) continue;
    offer.in_use = true;
    offer.link->own().spoke = 1;  // neither side is the accepting one
    return offer.link;
  }
  return nullptr;
}

bool Pairing::make_offer(uint32_t peer, std::unique_lock<std::mutex>& guard) {
  Fd socket = Directory::call(peer);
  const Fd segment = Segment<LinkSegment>::create_file();
  const CmMessage offer{.kind = CmMessage::Kind::kRequest, .qp = qp_.info(), .wanted_qp = peer};
  if (!socket || !send_message(socket.get(), offer, {device_.node_file().get(), segment.get()})) {
    return true;
  }
  unlocked(guard, [&] {
    const Deadline deadline(kAgentAnswers);
    pollfd answer{.fd = socket.get(), .events = POLLIN};
    while (poll(&answer, 1, deadline.remaining_milliseconds()) < 0 && errno == EINTR) {
    }
  });
  const Incoming answer = receive_message(socket.get());
  if (answer.what != Incoming::What::kMessage) return true;
  if (answer.message.kind != CmMessage::Kind::kReply) return false;
  const pid_t pid = trusted_peer(socket).value_or(0);
  auto link = std::make_shared<Link>(device_, std::move(socket), pid, segment, true);
  link->set_peer(answer.files[0], answer.message.qp);
  offers_.emplace_back(*this, std::move(link));
  return true;
}

// A peer may also have crossed us so narrowly that our offer has been accepted already.
void Pairing::on_offer(Fd socket, const Incoming& offer) {
  const uint32_t peer = offer.message.qp.number;
  const bool linked = std::any_of(offers_.begin(), offers_.end(), [&](const Offer& other) {
    return other.in_use && other.link->peer_qp().number == peer && other.link->peer().down == 0;
  });
  if ((offering_to_ == peer || linked) && qp_.qp_num < peer) {
    send_message(socket.get(), {.kind = CmMessage::Kind::kReject});
    return;
  }
  const pid_t pid = trusted_peer(socket).value_or(0);
  auto link = std::make_shared<Link>(device_, std::move(socket), pid, offer.files[1], false);
  link->set_peer(offer.files[0], offer.message.qp);
  const CmMessage reply{.kind = CmMessage::Kind::kReply, .qp = qp_.info()};
  if (send_message(link->socket(), reply, {device_.node_file().get()})) {
    offers_.emplace_back(*this, std::move(link));
  }
}

void Pairing::drop_link_in_use() noexcept {
  offers_.remove_if([](const Offer& offer) { return offer.in_use; });
}

}  // namespace weft::softverbs
