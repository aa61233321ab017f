// librdmacm's synchronous endpoints, and the lesser calls on an id.

#include "softverbs/cm/entry.hpp"
#include "softverbs/cm/more_calls.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

int open_passive(CmId& id, const rdma_addrinfo& info, ibv_pd* pd,
                 const ibv_qp_init_attr* attr) noexcept {
  if (bind_addr(&id, info.ai_src_addr) != 0) return -1;
  id.pd = pd;
  if (attr != nullptr) id.request_qp = *attr;
  return use_default_pd(&id);
}

int open_active(CmId& id, const rdma_addrinfo& info, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  if (resolve_addr(&id, info.ai_src_addr, info.ai_dst_addr, 0) != 0) return -1;
  if (resolve_route(&id, 0) != 0) return -1;
  return attr != nullptr ? equip_qp(&id, pd, attr) : use_default_pd(&id);
}

// Destroys an id that could not be set up, and fails with the errno that it had.
int abandon(rdma_cm_id* id) noexcept {
  const int error = errno;
  destroy_ep(id);
  return fail_with(error);
}

int equip_request(CmId& id, const CmId& listener) noexcept {
  if (migrate_id(&id, nullptr) != 0) return -1;
  std::optional<ibv_qp_init_attr> attr = listener.request_qp;
  return attr ? equip_qp(&id, listener.pd, &*attr) : use_default_pd(&id);
}

}  // namespace

int create_ep(rdma_cm_id** id, rdma_addrinfo* info, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  if (info == nullptr) return fail_with(EINVAL);
  rdma_cm_id* handle = nullptr;
  const auto space = static_cast<rdma_port_space>(info->ai_port_space);
  if (create_id(nullptr, &handle, nullptr, space) != 0) return -1;
  if (attr != nullptr) attr->qp_type = static_cast<ibv_qp_type>(info->ai_qp_type);
  auto& made = static_cast<CmId&>(*handle);
  const bool passive = (info->ai_flags & RAI_PASSIVE) != 0;
  if ((passive ? open_passive(made, *info, pd, attr) : open_active(made, *info, pd, attr)) != 0) {
    return abandon(handle);
  }
  *id = handle;
  return 0;
}

void destroy_ep(rdma_cm_id* id) noexcept {
  unequip_qp(id);
  unequip_srq(id);
  destroy_id(id);
}

int get_request(rdma_cm_id* listener, rdma_cm_id** id) {
  const auto& passive = static_cast<CmId&>(*listener);
  if (!passive.synchronous() || !passive.listening()) return fail_with(EINVAL);
  drop_event(listener);
  rdma_cm_event* event = nullptr;
  if (get_cm_event(listener->channel, &event) != 0) return -1;
  if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
    listener->event = event;
    return fail_with(EINVAL);
  }
  auto& requested = static_cast<CmId&>(*event->id);
  const int result = equip_request(requested, passive);
  requested.event = event;
  if (result != 0) return abandon(&requested);
  *id = &requested;
  return 0;
}

// Like librdmacm, this waits for the events that were taken to be acknowledged.
int migrate_id(rdma_cm_id* id, rdma_event_channel* channel) noexcept {
  auto& moving = static_cast<CmId&>(*id);
  if (channel == nullptr && moving.synchronous()) return fail_with(EINVAL);
  drop_event(id);
  poll_until(Deadline(), [&] { return moving.unacknowledged_events == 0; });
  return with_id(id, [&](CmId& owner) { owner.migrate(static_cast<CmChannel*>(channel)); });
}

int notify(rdma_cm_id* id, ibv_event_type event) noexcept {
  if (event != IBV_EVENT_COMM_EST) return fail_with(EINVAL);
  return with_id(id, [](CmId& owner) { owner.notify(); });
}

int establish(rdma_cm_id* id) noexcept {
  return with_id(id, [](CmId& owner) { owner.establish(); });
}

}  // namespace weft::softverbs
