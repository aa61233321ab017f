#include "prov/verbs/msg/connection.hpp"

#include "prov/verbs/msg/passive_endpoint.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::msg {

Connection::~Connection() {
  const std::lock_guard guard(mutex());
  if (state_ == State::kRequested) id_.reject({});
  domain_.fabric().cm().cancel_timer(*this);
  id_ = {};
  if (eq_ != nullptr) eq_->withdraw(endpoint_);
}

void Connection::open(const fi_info& info) {
  const std::lock_guard guard(mutex());
  if (info.handle == nullptr) return bind(source_of(info).value_or(domain_.interface().address));
  if (auto* passive = object_cast<PassiveEndpoint>(info.handle)) {
    return bind(passive->release_address());
  }
  id_ = domain_.fabric().requests().take(info.handle);
  id_.set_handler(*this);
  state_ = State::kRequested;
}

// The queue pair is created before the peer is known. It needs a device, which a wildcard address
// does not name, so a wildcard is replaced by the domain's address.
void Connection::bind(const Address& address) {
  const Address local = domain_.interface().narrow(address);
  if (id_ && id_.local() == local) return;
  CmId id(domain_.fabric().cm(), device().api, *this, dscp_);
  if (!id.try_bind_tcp_port(device(), local)) id.bind(local);
  id_ = std::move(id);
}

void Connection::require_state(State state, const char* otherwise) const {
  if (state_ != state) Log().fail(Status::kBadState, "%s", otherwise);
}

void Connection::set_name(const void* address, size_t size) {
  const std::lock_guard guard(mutex());
  require_state(State::kIdle, "an endpoint opened for a request has its address");
  bind(parse_address(address, size));
}

Address Connection::local() const {
  const std::lock_guard guard(mutex());
  return id_.local();
}

Address Connection::peer() const {
  const std::lock_guard guard(mutex());
  return id_.peer();
}

ibv_qp* Connection::create_qp(const ibv_qp_init_attr& attr) {
  const std::lock_guard guard(mutex());
  id_.offer_scratch(domain_.protection().scratch());
  return domain_.protection().cache().making_room(
      [&] { return id_.create_qp(device(), domain_.protection().pd.get(), attr); });
}

void Connection::destroy_qp() noexcept {
  const std::lock_guard guard(mutex());
  id_.destroy_qp();
}

void Connection::connect(const Address& peer, const ConnectionData& data, Eq& eq) {
  const std::lock_guard guard(mutex());
  require_state(State::kIdle, "an endpoint connects only once, and not if opened for a request");
  request_data_ = data;
  begin_handshake(eq);
  const Status status =
      lookup_.start(id_.local(), peer, std::chrono::seconds(domain_.settings().peer_timeout));
  if (status != Status::kAgain) throw Error{status};
  state_ = State::kConnecting;
}

void Connection::accept(const ConnectionData& data, Eq& eq) {
  const std::lock_guard guard(mutex());
  if (state_ == State::kEnded) Log().fail(Status::kConnectionAborted, "the connection has ended");
  require_state(State::kRequested, "the endpoint has no connection request to accept");
  begin_handshake(eq);
  pass_.open(id_);
  id_.accept(device(), data.wire());
  state_ = State::kAccepting;
}

// The retry limit applies to the queue pair's transfers. The handshake itself has no deadline,
// because the listening application may accept whenever it likes.
void Connection::begin_handshake(Eq& eq) noexcept {
  eq_ = &eq;
  id_.limit_retries(2 * domain_.settings().tick());
}

void Connection::close() noexcept {
  const std::lock_guard guard(mutex());
  if (state_ == State::kRequested) id_.reject({});
  state_ = state_ == State::kConnected ? State::kShuttingDown : State::kEnded;
  disconnect();
}

void Connection::abort() {
  const std::lock_guard guard(mutex());
  end();
}

void Connection::disconnect() noexcept {
  pass_.close();
  id_.disconnect();
}

void Connection::end() {
  disconnect();
  if (!is_one_of(State::kConnected, State::kShuttingDown)) return;
  state_ = State::kEnded;
  domain_.fabric().cm().start_timer(*this, Deadline(std::chrono::milliseconds(200)));
  eq_->push_connection_event(FI_SHUTDOWN, endpoint_);
}

void Connection::on_event(const CmEvent& event) {
  switch (state_) {
    case State::kConnecting:
    case State::kAccepting: return on_handshake_event(event);
    // rdma_cm does not say which side disconnected, and both may have. So FI_SHUTDOWN is reported
    // after our own fi_shutdown too.
    case State::kShuttingDown:
    case State::kConnected: return event.ends_connection() ? end() : void();
    case State::kRequested: state_ = State::kEnded; return;
    default: return;
  }
}

void Connection::on_timer() {
  if (state_ == State::kConnecting) return on_lookup(lookup_.on_timer());
  if (state_ == State::kAccepting) return finish_accepting();
  has_settled_ = true;
  domain_.engine().schedule_reaping();
}

void Connection::on_lookup(Status status) {
  if (status == Status::kAgain) return;
  const auto request = [this] {
    pass_.open(id_);
    id_.connect(domain_.fabric().cm(), device(), request_data_.wire());
  };
  if (status == Status::kOk) status = attempt(request);
  if (status != Status::kOk) fail_handshake(status, static_cast<int>(status), {});
}

void Connection::on_handshake_event(const CmEvent& event) {
  if (RouteLookup::concerns(event)) return on_lookup(lookup_.on_event(event));
  // Intel's iWARP driver gives our own request back when nobody listens.
  const bool has_answer = state_ == State::kConnecting &&
                          (event.type == RDMA_CM_EVENT_ESTABLISHED || !CmId::is_echo(event));
  const Bytes data = has_answer ? ConnectionData::from_wire(event.data) : Bytes();
  if (event.type != RDMA_CM_EVENT_ESTABLISHED) {
    // A greeting may have come since the last look, and messages behind it.
    if (greeting_deadline_.never() || id_.awaits_greeting())
      return fail_handshake(event.cause(), event.status, data);
    report_connected({});
    return end();
  }
  if (state_ == State::kAccepting) {
    greeting_deadline_ = Deadline(std::chrono::seconds(domain_.settings().peer_timeout));
    return finish_accepting();
  }
  id_.learn_scratch(event);
  const Status status = SendQueue::speak_first(id_.qp(), id_.scratch());
  status == Status::kOk ? report_connected(data)
                        : fail_handshake(status, static_cast<int>(status), {});
}

void Connection::finish_accepting() {
  if (!id_.awaits_greeting()) return report_connected({});
  if (greeting_deadline_.passed()) return fail_handshake(Status::kTimedOut, 0, {});
  domain_.fabric().cm().start_timer(*this, Deadline(CmId::kGreetingPause));
}

void Connection::report_connected(Bytes data) {
  id_.shorten_rnr_delay();
  state_ = State::kConnected;
  eq_->push_connection_event(FI_CONNECTED, endpoint_, data);
}

void Connection::fail_handshake(Status status, int device_error, Bytes data) {
  Log().info("the connection to %s failed: %s", id_.peer().text().c_str(), describe(status));
  state_ = State::kEnded;
  disconnect();
  eq_->push_error(endpoint_, status, device_error, data);
}

}  // namespace weft::verbs::msg
