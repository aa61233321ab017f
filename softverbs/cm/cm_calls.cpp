// The entry points that mirror librdmacm.

#include "softverbs/boundary.hpp"
#include "softverbs/cm/id.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

// librdmacm's convention: -1, with errno.
template <class Fn>
int with_id(rdma_cm_id* handle, Fn call) noexcept {
  auto& id = static_cast<CmId&>(*handle);
  const int error = errno_of([&] {
    const std::lock_guard guard(id.device().mutex());
    call(id);
  });
  return error == 0 ? 0 : -1;
}

int fail_with(int error) noexcept {
  errno = error;
  return -1;
}

Address parse(const sockaddr* address) {
  const std::optional<Address> parsed = Address::parse(address);
  if (!parsed) throw_errno(EAFNOSUPPORT, "address family");
  return *parsed;
}

// A request counts against its listener, as the new id may be destroyed before it is acknowledged.
CmId& owner_of(const rdma_cm_event& event) noexcept {
  return static_cast<CmId&>(event.listen_id != nullptr ? *event.listen_id : *event.id);
}

const rdma_conn_param& or_default(const rdma_conn_param* param) noexcept {
  static constexpr rdma_conn_param kDefault{.responder_resources = RDMA_MAX_RESP_RES,
                                            .initiator_depth = RDMA_MAX_INIT_DEPTH};
  return param != nullptr ? *param : kDefault;
}

}  // namespace

rdma_event_channel* create_event_channel() noexcept { return create<CmChannel>(); }

void destroy_event_channel(rdma_event_channel* channel) noexcept {
  delete static_cast<CmChannel*>(channel);
}

int get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  auto& source = static_cast<CmChannel&>(*channel);
  while (source.events.wait()) {
    const std::lock_guard guard(source.device->mutex());
    auto taken = source.events.pop([](auto& next) { ++owner_of(*next).unacknowledged_events; });
    if (!taken) continue;
    static_cast<CmId*>(taken->id)->on_event_taken(*taken);
    *event = taken.release();
    return 0;
  }
  return -1;
}

int ack_cm_event(rdma_cm_event* event) noexcept {
  if (event == nullptr) return fail_with(EINVAL);
  --owner_of(*event).unacknowledged_events;
  delete static_cast<CmEvent*>(event);
  return 0;
}

int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
              rdma_port_space space) noexcept {
  if (channel == nullptr || space != RDMA_PS_TCP) return fail_with(EOPNOTSUPP);
  *id = create<CmId>(static_cast<CmChannel&>(*channel), context);
  return *id != nullptr ? 0 : -1;
}

// Like librdmacm, this waits for the events that were taken to be acknowledged.
int destroy_id(rdma_cm_id* id) noexcept {
  auto* doomed = static_cast<CmId*>(id);
  std::mutex& mutex = doomed->device().mutex();
  poll_until(Deadline(), [&] {
    const std::lock_guard guard(mutex);
    if (doomed->unacknowledged_events != 0) return false;
    delete doomed;
    return true;
  });
  return 0;
}

int create_id_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  if (id->qp != nullptr || pd == nullptr || pd->context != id->verbs) return fail_with(EINVAL);
  auto* qp = create<Qp>(static_cast<Pd&>(*pd), *attr);
  if (qp == nullptr) return -1;
  qp->modify({.qp_state = IBV_QPS_INIT}, IBV_QP_STATE);
  return with_id(id, [&](CmId& owner) {
    owner.qp = qp;
    owner.pd = pd;
  });
}

void destroy_id_qp(rdma_cm_id* id) noexcept {
  ibv_qp* qp = nullptr;
  with_id(id, [&](CmId& owner) { qp = std::exchange(owner.qp, nullptr); });
  destroy_qp(qp);
}

int bind_addr(rdma_cm_id* id, sockaddr* address) noexcept {
  return with_id(id, [&](CmId& owner) { owner.bind(parse(address)); });
}

int resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination,
                 int /*timeout*/) noexcept {
  return with_id(
      id, [&](CmId& owner) { owner.resolve_address(Address::parse(source), parse(destination)); });
}

int resolve_route(rdma_cm_id* id, int /*timeout*/) noexcept {
  return with_id(id, [](CmId& owner) { owner.resolve_route(); });
}

int listen(rdma_cm_id* id, int /*backlog*/) noexcept {
  return with_id(id, [](CmId& owner) { owner.listen(); });
}

int connect(rdma_cm_id* id, rdma_conn_param* param) noexcept {
  return with_id(id, [&](CmId& owner) { owner.connect(or_default(param)); });
}

int accept(rdma_cm_id* id, rdma_conn_param* param) noexcept {
  return with_id(id, [&](CmId& owner) { owner.accept(or_default(param)); });
}

int reject(rdma_cm_id* id, const void* data, uint8_t size) noexcept {
  return with_id(id, [&](CmId& owner) {
    owner.reject({static_cast<const std::byte*>(data), size});
  });
}

int disconnect(rdma_cm_id* id) noexcept {
  return with_id(id, [](CmId& owner) { owner.disconnect(); });
}

}  // namespace weft::softverbs
