// What the peer does to an id, and the events that tell the application.

#include <sys/socket.h>
#include <sys/timerfd.h>

#include "softverbs/cm/id.hpp"
#include "softverbs/profile.hpp"

namespace weft::softverbs {
namespace {

// On InfiniBand, private data arrives padded to the most that its message can carry.
uint8_t padded_size(const CmMessage& message) noexcept {
  if (profile().iwarp) return std::min<uint8_t>(message.data_size, CmMessage::kReplyData);
  const CmMessage::Kind kind = message.kind;
  if (kind == CmMessage::Kind::kRequest) return CmMessage::kRequestData;
  return kind == CmMessage::Kind::kReply ? CmMessage::kReplyData : CmMessage::kRejectData;
}

bool serves(const CmId& listener, const Address& wanted) noexcept {
  const Address bound = *Address::parse(&listener.route.addr.src_addr);
  if (!bound.is_wildcard()) return bound.same_host(wanted);
  return bound.family() == wanted.family() || (bound.family() == AF_INET6 && !listener.v6_only);
}

}  // namespace

CmId::Delay::Delay(CmId& id, std::chrono::milliseconds time, void (CmId::*then)())
    : id_(id),
      then_(then),
      timer_(Fd::close_on_fork(
          [] { return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC); }, "timerfd")) {
  const itimerspec end{.it_value = Deadline(time).on_monotonic_clock()};
  if (timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &end, nullptr) != 0)
    throw_errno(errno, "timerfd");
  id.device().agent().watch(timer_.get(), *this);
}

void CmId::Delay::on_readable() {
  uint64_t expiries = 0;
  if (read(timer_.get(), &expiries, sizeof expiries) > 0) (id_.*then_)();
}

void CmId::report(rdma_cm_event_type type, int status, const CmMessage* message) {
  auto report = std::make_unique<CmEvent>();
  report->id = this;
  report->listen_id = type == RDMA_CM_EVENT_CONNECT_REQUEST ? listener_ : nullptr;
  report->event = type;
  report->status = status;
  if (message != nullptr) {
    report->data = message->data;
    report->param.conn = {.private_data = report->data.data(),
                          .private_data_len = padded_size(*message),
                          .responder_resources = peer_.initiator_depth,
                          .initiator_depth = peer_.responder_resources,
                          .rnr_retry_count = peer_.rnr_retries,
                          .qp_num = message->qp.number};
  }
  events().events.push(std::move(report));
}

// As in librdmacm, the connecting side's queue pair comes to life when it takes the event.
void CmId::on_event_taken(CmEvent& taken) noexcept {
  if (taken.event == RDMA_CM_EVENT_CONNECT_REQUEST) List<CmId>::remove(*this);
  if (taken.event != RDMA_CM_EVENT_CONNECT_RESPONSE) return;
  if (peer_.by_hand != (qp == nullptr) || state_ != State::kReplied) {
    taken.event = RDMA_CM_EVENT_CONNECT_ERROR;
    taken.status = -ECONNRESET;
    return;
  }
  if (peer_.by_hand) return;
  taken.event = RDMA_CM_EVENT_ESTABLISHED;
  connect_qp();
  state_ = State::kEstablished;
  send_message(connection(), {.kind = CmMessage::Kind::kReady});
}

void CmId::on_readable() {
  if (state_ == State::kListening) return accept_socket();
  Incoming incoming = receive_message(connection());
  if (incoming.what == Incoming::What::kNothing) return;
  if (state_ == State::kAwaitingRequest) return on_request(incoming);
  if (datagrams()) return on_lookup_reply(incoming);
  if (incoming.what == Incoming::What::kEnd) return on_end();
  if (incoming.what == Incoming::What::kMessage) return on_message(incoming);
  link_->own().kicked = 0;
  if (qp != nullptr) static_cast<Qp*>(qp)->advance();
  // An iWARP connection is a TCP stream, which ends when either queue pair fails.
  const bool broken = state_ == State::kEstablished && link_->peer().down != 0;
  if (broken && profile().iwarp && !link_->severed()) disconnect();
}

void CmId::accept_socket() {
  Fd socket = accept_caller(port_.socket);
  if (socket && device().node().offline != 0) return unanswered_.push_back(std::move(socket));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    // Left waiting, the caller would hang and the agent would spin.
    spare_ = {};
    accept_caller(port_.socket);
    spare_ = open_socket();
  }
  const std::optional<pid_t> peer = trusted_peer(socket);
  if (!peer) return;
  auto id = std::make_unique<CmId>(&events(), context, ps);
  id->state_ = State::kAwaitingRequest;
  id->listener_ = this;
  id->peer_pid_ = *peer;
  id->socket_ = std::move(socket);
  device().agent().watch(id->connection(), *id);
  unclaimed_.push_back(*id.release());
}

// The application has not heard of this id yet, so a bad request simply ends it.
void CmId::on_request(Incoming& incoming) {
  const CmMessage& request = incoming.message;
  const auto source = Address::parse(request.source.data());
  const auto destination = Address::parse(request.destination.data());
  std::unique_ptr<CmId> ended(this);
  if (incoming.what != Incoming::What::kMessage || request.kind != CmMessage::Kind::kRequest ||
      !source || !destination || !serves(*listener_, *destination)) {
    return;
  }
  set_source(*destination);
  set_destination(*source);
  device().agent().unwatch(connection());
  if (!datagrams()) {
    link_ =
        std::make_shared<Link>(device(), std::move(socket_), peer_pid_, incoming.files[1], false);
    lay_cable();
    take_terms(incoming);
    device().agent().watch(connection(), *this);
  }
  state_ = State::kRequested;
  report(RDMA_CM_EVENT_CONNECT_REQUEST, 0, &request);
  static_cast<void>(ended.release());
}

void CmId::on_message(Incoming& incoming) {
  const CmMessage& message = incoming.message;
  if (message.kind == CmMessage::Kind::kReady) return on_ready();
  if (state_ == State::kAwaitingReply && message.kind == CmMessage::Kind::kReject) {
    hang_up();
    return report(RDMA_CM_EVENT_REJECTED, rejected_by_peer(), &message);
  }
  if (state_ != State::kAwaitingReply || message.kind != CmMessage::Kind::kReply) return on_end();
  try {
    take_terms(incoming);
  } catch (const std::exception&) {
    return on_end();
  }
  state_ = State::kReplied;
  report(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &message);
}

void CmId::take_terms(const Incoming& incoming) {
  const CmMessage& message = incoming.message;
  link_->set_peer(incoming.files[0], message.qp);
  peer_ = {.qp_number = message.qp.number,
           .responder_resources = message.responder_resources,
           .initiator_depth = message.initiator_depth,
           .retries = message.retries,
           .rnr_retries = message.rnr_retries,
           .by_hand = message.qp.pd == 0};
}

void CmId::on_ready() {
  if (state_ == State::kEstablished) return;  // notify() came first
  if (state_ != State::kAwaitingReady) return on_end();
  if (!profile().established_late) return on_established();
  try {
    // As when the last packet of the handshake is lost, and sent again.
    delay_ = std::make_unique<Delay>(*this, std::chrono::milliseconds(20), &CmId::on_established);
  } catch (const std::exception&) {
    on_established();
  }
}

void CmId::on_established() {
  delay_.reset();
  state_ = State::kEstablished;
  report(RDMA_CM_EVENT_ESTABLISHED);
}

void CmId::on_no_answer() {
  hang_up();
  report(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

// As on InfiniBand, the queue pair stays out of the error state until it sends or disconnects.
void CmId::on_end() {
  if (delay_) on_established();
  if (state_ == State::kEstablished && link_->severed()) {
    link_->peer().down = 1;
    return device().agent().unwatch(connection());
  }
  const State was = std::exchange(state_, State::kClosed);
  device().agent().unwatch(connection());
  link_->peer().down = 1;
  if (qp != nullptr) static_cast<Qp*>(qp)->advance();
  if (was == State::kEstablished) return report(RDMA_CM_EVENT_DISCONNECTED);
  if (was == State::kReplied) return;  // the queued response becomes an error
  report(RDMA_CM_EVENT_REJECTED, was == State::kAwaitingReply ? no_listener() : rejected_by_peer());
}

}  // namespace weft::softverbs
