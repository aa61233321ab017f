// The entry points that mirror librdmacm.

#include <poll.h>

#include "softverbs/cm/entry.hpp"
#include "softverbs/cm/more_calls.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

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
                                            .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                            .retry_count = 7,
                                            .rnr_retry_count = 7};
  return param != nullptr ? *param : kDefault;
}

// Fills in the attributes for entering attr.qp_state, and returns their mask.
int describe_transition(const CmId& id, ibv_qp_attr& attr) {
  const Terms& peer = id.peer();
  const ibv_qp_state state = attr.qp_state;
  attr = {.qp_state = state,
          .path_mtu = IBV_MTU_4096,
          .dest_qp_num = peer.qp_number,
          .qp_access_flags =
              IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
          .ah_attr = {.dlid = 1, .port_num = 1},
          .max_rd_atomic = peer.responder_resources,
          .max_dest_rd_atomic = peer.initiator_depth,
          .port_num = 1,
          .timeout = id.ack_timeout,
          .retry_cnt = 7,
          .rnr_retry = peer.rnr_retries};
  if (state == IBV_QPS_INIT)
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (peer.qp_number == 0) throw_errno(EINVAL, "the peer has not spoken");
  if (state == IBV_QPS_RTR) {
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  if (state != IBV_QPS_RTS) throw_errno(EINVAL, "queue pair state");
  return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
}

// A UD queue pair has no connection to wait for, and is made ready to send.
int initialize(CmId& id, Qp& qp) noexcept {
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .qkey = RDMA_UDP_QKEY, .port_num = 1};
  if (!id.datagrams()) {
    int mask = 0;
    init_qp_attr(&id, &attr, &mask);
    return qp.modify(attr, mask | IBV_QP_TIMEOUT);
  }
  for (const auto& [state, mask] :
       {std::pair<ibv_qp_state, int>(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    attr.qp_state = state;
    if (const int error = qp.modify(attr, IBV_QP_STATE | mask)) return error;
  }
  return 0;
}

// A synchronous id waits for the event that ends a call, and keeps it until the next one.
int complete(rdma_cm_id* id, int started) noexcept {
  if (started != 0 || !static_cast<CmId*>(id)->synchronous()) return started;
  drop_event(id);
  while (get_cm_event(id->channel, &id->event) != 0) {
    if (errno != EINTR) return -1;
  }
  if (id->event->event == RDMA_CM_EVENT_REJECTED) return fail_with(ECONNREFUSED);
  return id->event->status == 0 ? 0 : fail_with(std::abs(id->event->status));
}

}  // namespace

void drop_event(rdma_cm_id* id) noexcept {
  if (id->event != nullptr) ack_cm_event(std::exchange(id->event, nullptr));
}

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
  const bool datagrams = space == RDMA_PS_UDP && profile().datagrams;
  if (space != RDMA_PS_TCP && !datagrams) return fail_with(EOPNOTSUPP);
  *id = create<CmId>(static_cast<CmChannel*>(channel), context, space);
  return *id != nullptr ? 0 : -1;
}

// Like librdmacm, this waits for the events that were taken to be acknowledged.
int destroy_id(rdma_cm_id* id) noexcept {
  auto* doomed = static_cast<CmId*>(id);
  const std::shared_ptr<Device> device = doomed->share_device();
  drop_event(id);
  poll_until(Deadline(), [&] {
    const std::lock_guard guard(device->mutex());
    if (doomed->unacknowledged_events != 0) return false;
    delete doomed;
    return true;
  });
  return 0;
}

int give_qp(rdma_cm_id* id, ibv_qp* qp) noexcept {
  if (qp == nullptr) return -1;
  int error = initialize(static_cast<CmId&>(*id), static_cast<Qp&>(*qp));
  if (error == 0 && with_id(id, [&](CmId& owner) { owner.adopt_qp(*qp); }) != 0) error = errno;
  if (error == 0) return 0;
  destroy_qp(qp);
  return fail_with(error);
}

int create_id_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  if (id->qp != nullptr || pd == nullptr || pd->context != id->verbs) return fail_with(EINVAL);
  if (attr->qp_type != id->qp_type) return fail_with(EOPNOTSUPP);
  return give_qp(id, create_qp(pd, attr));
}

void destroy_id_qp(rdma_cm_id* id) noexcept {
  ibv_qp* qp = nullptr;
  with_id(id, [&](CmId& owner) { qp = owner.release_qp(); });
  if (qp != nullptr) destroy_qp(qp);
}

int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) noexcept {
  return with_id(id, [&](CmId& owner) { *mask = describe_transition(owner, *attr); });
}

int bind_addr(rdma_cm_id* id, sockaddr* address) noexcept {
  return with_id(id, [&](CmId& owner) { owner.bind(parse(address)); });
}

int resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout) noexcept {
  const int started = with_id(id, [&](CmId& owner) {
    owner.resolve_address(Address::parse(source), parse(destination),
                          std::chrono::milliseconds(timeout));
  });
  return complete(id, started);
}

int resolve_route(rdma_cm_id* id, int /*timeout*/) noexcept {
  return complete(id, with_id(id, [](CmId& owner) { owner.resolve_route(); }));
}

int listen(rdma_cm_id* id, int /*backlog*/) noexcept {
  return with_id(id, [](CmId& owner) { owner.listen(); });
}

int connect(rdma_cm_id* id, rdma_conn_param* param) noexcept {
  return complete(id, with_id(id, [&](CmId& owner) { owner.connect(or_default(param)); }));
}

int accept(rdma_cm_id* id, rdma_conn_param* param) noexcept {
  return complete(id, with_id(id, [&](CmId& owner) { owner.accept(or_default(param)); }));
}

int reject(rdma_cm_id* id, const void* data, uint8_t size) noexcept {
  return with_id(id, [&](CmId& owner) {
    owner.reject({static_cast<const std::byte*>(data), size});
  });
}

int disconnect(rdma_cm_id* id) noexcept {
  const int result = with_id(id, [](CmId& owner) { owner.disconnect(); });
  // The event is queued by now, unless an earlier call has taken it.
  pollfd queued{.fd = id->channel->fd, .events = POLLIN};
  const bool waits =
      result == 0 && static_cast<CmId*>(id)->synchronous() && poll(&queued, 1, 0) > 0;
  return waits ? complete(id, 0) : result;
}

}  // namespace weft::softverbs
