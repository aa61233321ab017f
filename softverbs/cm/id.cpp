// What the application asks of an id. What the peer does to it is in cm/id_events.cpp.

#include "softverbs/cm/id.hpp"

#include <sys/socket.h>

namespace weft::softverbs {
namespace {

void put_data(CmMessage& message, Bytes data, size_t limit) {
  if (data.size() > (profile().iwarp ? message.data.size() : limit))
    throw_errno(EINVAL, "too much private data");
  message.data_size = static_cast<uint8_t>(data.size());
  copy_bytes(message.data.data(), data.data(), data.size());
}

constexpr std::chrono::seconds kUnansweredRequest{10};

Address source_for(const Address& destination) noexcept {
  const auto near = std::ranges::find_if(
      nics(), [&](const Nic& nic) { return nic.subnet.contains(destination); });
  return near != nics().end() ? near->subnet.address : destination;
}

bool concerns(const rdma_cm_event& event, const rdma_cm_id& id) noexcept {
  return event.id == &id || event.listen_id == &id;
}

}  // namespace

CmId::CmId(CmChannel* events, void* user_context, rdma_port_space space)
    : rdma_cm_id{.context = user_context,
                 .ps = space,
                 .qp_type = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC},
      own_channel_(events != nullptr ? nullptr : std::make_shared<CmChannel>()) {
  channel = events != nullptr ? events : own_channel_.get();
}

CmId::~CmId() {
  withdraw_events();
  hang_up();
  release_qp();
  device().agent().unwatch(port_.socket.get());
  while (!unclaimed_.empty()) delete &unclaimed_.front();
  if (linked()) List<CmId>::remove(*this);
}

void CmId::withdraw_events() noexcept {
  events().events.withdraw([this](const auto& queued) { return concerns(*queued, *this); });
}

void CmId::migrate(CmChannel* events) {
  if (events == channel || (events == nullptr && synchronous())) return;
  auto own = events != nullptr ? nullptr : std::make_shared<CmChannel>();
  CmChannel& target = events != nullptr ? *events : *own;
  EventQueue<std::unique_ptr<CmEvent>>& source = this->events().events;
  size_t count = 0;
  source.withdraw([&](const auto& /*queued*/) { return ++count == 0; });
  std::vector<std::unique_ptr<CmEvent>> moved;
  moved.reserve(count);
  source.withdraw([&](std::unique_ptr<CmEvent>& queued) {
    if (!concerns(*queued, *this) && !is_unclaimed(*queued->id)) return false;
    moved.push_back(std::move(queued));
    return true;
  });
  for (CmId& child : unclaimed_) child.channel = &target;
  channel = &target;
  own_channel_ = std::move(own);
  for (auto& queued : moved) target.events.push(std::move(queued));
}

void CmId::adopt_qp(ibv_qp& adopted) {
  (*owners_)[&adopted] = this;
  qp = &adopted;
  pd = adopted.pd;
}

ibv_qp* CmId::release_qp() noexcept {
  owners_->erase(qp);
  return std::exchange(qp, nullptr);
}

void CmId::require(State state) const {
  if (state_ != state) throw_errno(EINVAL, "the id's state");
}

void CmId::set_source(const Address& address) noexcept {
  std::memcpy(&route.addr.src_storage, address.data(), address.size());
  if (address.is_wildcard()) return;
  verbs = context_at(address);
  port_num = 1;
}

void CmId::set_destination(const Address& address) noexcept {
  std::memcpy(&route.addr.dst_storage, address.data(), address.size());
}

void CmId::lay_cable() noexcept {
  if (const Nic* nic = nic_of(verbs)) link_->lay_cable(*nic, *Address::parse(&route.addr.dst_addr));
}

void CmId::connect_qp() noexcept {
  static_cast<Qp*>(qp)->set_retries(peer_.retries, peer_.rnr_retries);
  static_cast<Qp*>(qp)->connect(link_);
}

void CmId::bind(const Address& address) {
  require(State::kIdle);
  if (port_.socket) throw_errno(EINVAL, "the id is bound");
  if (!address.is_local()) throw_errno(EADDRNOTAVAIL, "not an address of this host");
  port_ = bind_port(ps, address, v6_only);
  set_source(address.with_port(port_.number));
}

void CmId::listen() {
  if (!port_.socket) bind(Address::wildcard(AF_INET));
  require(State::kIdle);
  spare_ = open_socket();
  // The agent accepts at once, so this queue only has to absorb bursts.
  if (::listen(port_.socket.get(), SOMAXCONN) != 0) throw_errno(errno, "listen");
  device().agent().watch(port_.socket.get(), *this);
  state_ = State::kListening;
}

// A port that nobody asked for is not reserved: there are far more connections than ports.
void CmId::resolve_address(const std::optional<Address>& source, const Address& destination,
                           std::chrono::milliseconds timeout) {
  require(State::kIdle);
  if (!destination.is_local()) throw_errno(EHOSTUNREACH, "soft0 reaches only this host");
  if (source && source->port() != 0 && !port_.socket) bind(*source);
  const Address wanted = Address::parse(&route.addr.src_addr)
                             .value_or(source.value_or(Address::wildcard(destination.family())));
  const Address target =
      destination.is_wildcard() ? destination.route_source().value_or(destination) : destination;
  set_source((wanted.is_wildcard() ? source_for(target) : wanted).with_port(wanted.port()));
  set_destination(target.with_port(destination.port()));
  if (const Nic* nic = nic_of(verbs); nic != nullptr && (!nic->subnet.contains(target) ||
                                                         condition_of(verbs) >= Condition::kDown)) {
    return report(RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
  }
  if (lookup_fails()) return report(RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
  if (!misses_arp_reply()) return on_address_resolved();
  delay_ = std::make_unique<Delay>(*this, timeout, &CmId::on_address_resolved);
}

void CmId::on_address_resolved() {
  delay_.reset();
  report(RDMA_CM_EVENT_ADDR_RESOLVED);
  state_ = State::kAddressResolved;
}

void CmId::resolve_route() {
  require(State::kAddressResolved);
  if (lookup_fails()) return report(RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
  report(RDMA_CM_EVENT_ROUTE_RESOLVED);
  state_ = State::kRouteResolved;
}

CmMessage CmId::offer(CmMessage::Kind kind, const rdma_conn_param& param, size_t limit) const {
  const auto reads = [](uint8_t asked) {
    if (asked == RDMA_MAX_RESP_RES) return static_cast<uint8_t>(kMaxReadsInFlight);
    if (asked > kMaxReadsInFlight) throw_errno(EINVAL, "too many outstanding reads");
    return asked;
  };
  const bool asks_only = datagrams() && kind == CmMessage::Kind::kRequest;
  if (qp == nullptr && param.qp_num == 0 && !asks_only)
    throw_errno(EINVAL, "the id has no queue pair");
  // A queue pair that is connected by hand is known by its number alone.
  const QpInfo info = qp != nullptr ? static_cast<Qp*>(qp)->info() : QpInfo{param.qp_num};
  CmMessage message{
      .kind = kind,
      .source = *Address::parse(&route.addr.src_addr),
      .destination = *Address::parse(&route.addr.dst_addr),
      .qp = info,
      .responder_resources = reads(param.responder_resources),
      .initiator_depth = reads(param.initiator_depth),
      .retries = kind == CmMessage::Kind::kRequest ? param.retry_count : peer_.retries,
      .rnr_retries = std::min(param.rnr_retry_count, kEndlessRnrRetries)};
  put_data(message, {static_cast<const std::byte*>(param.private_data), param.private_data_len},
           limit);
  return message;
}

void CmId::connect(const rdma_conn_param& param) {
  require(State::kRouteResolved);
  const CmMessage request = offer(CmMessage::Kind::kRequest, param, CmMessage::kRequestData);
  if (device().node().offline != 0) return report(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  if (const Nic* nic = nic_of(verbs); nic != nullptr && Cable(*nic, request.destination).is_cut()) {
    delay_ = std::make_unique<Delay>(*this, kUnansweredRequest, &CmId::on_no_answer);
    state_ = State::kAwaitingReply;
    return;
  }
  if (datagrams()) return look_up(request);
  if (request_is_stale()) return hang_up(), report(RDMA_CM_EVENT_REJECTED, kStaleConnection);
  Fd socket = open_socket();
  const bool answered = connect_to_port(socket, ps, request.destination);
  const std::optional<pid_t> peer = answered ? trusted_peer(socket) : std::nullopt;
  if (peer) {
    const Fd segment = Segment<LinkSegment>::create_file();
    link_ = std::make_shared<Link>(device(), std::move(socket), *peer, segment, true);
    lay_cable();
    if (send_message(connection(), request, {device().node_file().get(), segment.get()})) {
      device().agent().watch(connection(), *this);
      state_ = State::kAwaitingReply;
      return;
    }
  }
  hang_up();
  report(RDMA_CM_EVENT_REJECTED, no_listener(),
         profile().iwarp && profile().echoes_request ? &request : nullptr);
}

void CmId::accept(const rdma_conn_param& param) {
  require(State::kRequested);
  const CmMessage reply = offer(CmMessage::Kind::kReply, param, CmMessage::kReplyData);
  if (datagrams()) {
    send_message(connection(), reply);
    return hang_up();
  }
  if (peer_.by_hand != (qp == nullptr))
    throw_errno(EOPNOTSUPP, "only one side is connected by hand");
  if (qp != nullptr) connect_qp();
  state_ = State::kAwaitingReady;
  // iWARP's handshake has no third message, so this happens even if the caller has given up.
  if (profile().iwarp) on_established();
  if (!send_message(connection(), reply, {device().node_file().get()})) on_end();
}

void CmId::reject(Bytes data) {
  require(State::kRequested);
  CmMessage message{.kind = CmMessage::Kind::kReject};
  put_data(message, data, CmMessage::kRejectData);
  send_message(connection(), message);
  hang_up();
}

void CmId::disconnect() {
  if (datagrams()) throw_errno(EINVAL, "the id has no connection");
  const bool connected = state_ == State::kEstablished || state_ == State::kAwaitingReady;
  if (qp != nullptr) static_cast<Qp*>(qp)->fail_and_flush();
  if (!connected && state_ != State::kClosed) throw_errno(EINVAL, "the id is not connected");
  hang_up();
  if (connected) report(RDMA_CM_EVENT_DISCONNECTED);
}

void CmId::notify() {
  if (state_ == State::kEstablished) throw_errno(EISCONN, "the id is established");
  require(State::kAwaitingReady);
  on_established();
}

void CmId::establish() {
  require(State::kReplied);
  if (peer_.by_hand != (qp == nullptr)) throw_errno(EINVAL, "the id's queue pair");
  state_ = State::kEstablished;
  send_message(connection(), {.kind = CmMessage::Kind::kReady});
}

// The peer takes the end of our stream to mean that we will copy no more, so the queue pair is
// stopped first.
void CmId::hang_up() noexcept {
  if (qp != nullptr && link_ && state_ != State::kClosed) static_cast<Qp*>(qp)->fail_and_flush();
  delay_.reset();
  device().agent().unwatch(connection());
  if (connection() >= 0) shutdown(connection(), SHUT_WR);
  state_ = State::kClosed;
}

}  // namespace weft::softverbs
