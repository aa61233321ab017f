#include "prov/verbs/msg/connection.hpp"

#include "prov/verbs/msg/passive_endpoint.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::msg {

Connection::~Connection() {
  const std::lock_guard guard(mutex());
  if (state_ == State::kRequested) id_.reject({});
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
  id.bind(local);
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
  return id_.create_qp(device(), domain_.protection().pd.get(), attr);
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
  id_.resolve_address(id_.local(), peer);
  state_ = State::kConnecting;
}

void Connection::accept(const ConnectionData& data, Eq& eq) {
  const std::lock_guard guard(mutex());
  if (state_ == State::kEnded) Log().fail(Status::kConnectionAborted, "the connection has ended");
  require_state(State::kRequested, "the endpoint has no connection request to accept");
  begin_handshake(eq);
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
  id_.disconnect();
}

void Connection::abort() {
  const std::lock_guard guard(mutex());
  end();
}

void Connection::end() {
  id_.disconnect();
  if (!is_one_of(State::kConnected, State::kShuttingDown)) return;
  state_ = State::kEnded;
  eq_->push_connection_event(FI_SHUTDOWN, endpoint_);
}

void Connection::on_event(const CmEvent& event) {
  switch (state_) {
    case State::kConnecting:
    case State::kAccepting: return on_handshake_event(event);
    // rdma_cm does not say which side disconnected, and both may have. So FI_SHUTDOWN is reported
    // after our own fi_shutdown too.
    case State::kShuttingDown:
    case State::kConnected: return end();
    case State::kRequested: state_ = State::kEnded; return;
    default: return;
  }
}

void Connection::on_handshake_event(const CmEvent& event) {
  const Bytes data = state_ == State::kConnecting ? ConnectionData::from_wire(event.data) : Bytes();
  Status status = Status::kOk;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED: status = attempt([this] { id_.resolve_route(); }); break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      status = attempt([this] { id_.connect(device(), request_data_.wire()); });
      break;
    case RDMA_CM_EVENT_ESTABLISHED:
      if (state_ == State::kConnecting) status = SendQueue::speak_first(device(), id_.qp());
      if (status != Status::kOk) break;
      id_.shorten_rnr_delay();
      state_ = State::kConnected;
      return eq_->push_connection_event(FI_CONNECTED, endpoint_, data);
    default: return fail_handshake(event.cause(), event.status, data);
  }
  if (status != Status::kOk) fail_handshake(status, static_cast<int>(status), {});
}

void Connection::fail_handshake(Status status, int device_error, Bytes data) {
  Log().info("the connection to %s failed: %s", id_.peer().text().c_str(), describe(status));
  state_ = State::kEnded;
  id_.disconnect();
  eq_->push_error(endpoint_, status, device_error, data);
}

}  // namespace weft::verbs::msg
