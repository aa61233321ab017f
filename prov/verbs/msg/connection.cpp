// How a MSG endpoint connects, and what it tells its EQ.

#include <rdma/fi_cm.h>

#include "core/hints.hpp"
#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs::msg {

constinit fi_ops_cm endpoint_cm_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&Endpoint::set_name>;
  ops.getname = op<&Endpoint::get_name>;
  ops.getpeer = op<&Endpoint::get_peer>;
  ops.connect = op<&Endpoint::connect>;
  ops.accept = op<&Endpoint::accept>;
  ops.shutdown = op<&Endpoint::shutdown>;
  return ops;
}();

// The queue pair is created before the peer is known, so the id needs a device, not a wildcard.
void Endpoint::bind_address(const Address& address) {
  const Address local = domain().interface().narrow(address);
  if (id_ && id_.local() == local) return;
  CmId id(domain().fabric().cm(), device().api, *this, *dscp_of(info_->tx_attr->tclass));
  id.bind(local);
  id_ = std::move(id);
}

void Endpoint::require_state(State state, const char* otherwise) const {
  if (state_ != state) Log().fail(Status::kBadState, "%s", otherwise);
}

void Endpoint::set_name(void* address, size_t size) {
  require_disabled();
  const std::lock_guard guard(cm_mutex());
  require_state(State::kIdle, "an endpoint opened for a request has its address");
  bind_address(parse_address(address, size));
}

Status Endpoint::get_name(void* address, size_t* size) {
  const std::lock_guard guard(cm_mutex());
  return export_address(id_.local(), address, size);
}

Status Endpoint::get_peer(void* address, size_t* size) {
  const std::lock_guard guard(cm_mutex());
  if (id_.peer() == Address()) return Log().refuse(Status::kNotConnected, "there is no peer yet");
  return export_address(id_.peer(), address, size);
}

Status Endpoint::connect(const void* address, const void* data, size_t size) {
  const ConnectionData greeting(data, size);
  const std::optional<Address> peer =
      address != nullptr ? parse_address(address, domain().interface().address.size())
                         : destination_of(*info_);
  if (!peer) return Log().refuse(Status::kInvalid, "neither addr nor the info names a peer");
  if (device().host_only && !peer->is_local()) return refuse_remote_peer(*peer);
  enable();
  const std::lock_guard guard(cm_mutex());
  require_state(State::kIdle, "an endpoint connects only once, and not if opened for a request");
  greeting_ = greeting;
  limit_waiting();
  id_.resolve_address(id_.local(), *peer);
  state_ = State::kConnecting;
  return Status::kOk;
}

void Endpoint::accept(const void* data, size_t size) {
  const ConnectionData greeting(data, size);
  enable();
  const std::lock_guard guard(cm_mutex());
  if (state_ == State::kEnded) Log().fail(Status::kConnectionAborted, "the connection has ended");
  require_state(State::kRequested, "the endpoint has no connection request to accept");
  limit_waiting();
  id_.accept(device(), greeting.wire());
  state_ = State::kAccepting;
}

// Connecting has no deadline, as the listening application may accept whenever it likes.
void Endpoint::limit_waiting() { id_.limit_retries(2 * domain().settings().tick()); }

// Also flushes the queue pair. A silent host would never answer the disconnect with an event.
void Endpoint::end_connection() {
  id_.disconnect();
  if (state_ != State::kConnected && state_ != State::kShuttingDown) return;
  state_ = State::kEnded;
  eq_->push_connection_event(FI_SHUTDOWN, fid);
}

void Endpoint::on_event(const CmEvent& event) {
  switch (state_) {
    case State::kConnecting:
    case State::kAccepting: return on_connecting_event(event);
    // The peer may have shut down at the same moment as we did, and we could not tell.
    case State::kShuttingDown:
    case State::kConnected: return end_connection();
    case State::kRequested: state_ = State::kEnded; return;
    default: return;
  }
}

void Endpoint::on_connecting_event(const CmEvent& event) {
  const Bytes data = state_ == State::kConnecting ? ConnectionData::from_wire(event.data) : Bytes();
  Status status = Status::kOk;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED: status = attempt([this] { id_.resolve_route(); }); break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      status = attempt([this] { id_.connect(device(), greeting_.wire()); });
      break;
    case RDMA_CM_EVENT_ESTABLISHED:
      if (state_ == State::kConnecting) status = SendQueue::speak_first(device(), id_.qp());
      if (status != Status::kOk) break;
      id_.shorten_rnr_delay();
      state_ = State::kConnected;
      return eq_->push_connection_event(FI_CONNECTED, fid, data);
    default: return fail_connection(event.cause(), event.status, data);
  }
  if (status != Status::kOk) fail_connection(status, static_cast<int>(status), {});
}

void Endpoint::fail_connection(Status status, int device_error, Bytes data) {
  Log().info("the connection to %s failed: %s", id_.peer().text().c_str(), describe(status));
  state_ = State::kEnded;
  id_.disconnect();
  eq_->push_error(fid, status, device_error, data);
}

}  // namespace weft::verbs::msg
