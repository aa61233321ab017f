// librdmacm. An id gets the default protection domain as soon as it has a device.

#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <new>
#include <utility>

#include "softverbs/cm/more_calls.hpp"
#include "softverbs/preload/preload.hpp"

namespace {

// An id's context comes opened, so that its async_fd can be used.
bool can_connect() noexcept { return soft::device_present() && soft::open_device() != nullptr; }

// Programs such as rping destroy a channel while a thread still waits on it, and the kernel leaves
// that thread asleep. So the last few channels outlive their destruction.
void retire(rdma_event_channel* channel) noexcept {
  struct Retired {
    rdma_event_channel* channel;
    pid_t owner;  // a forked child must leave its parent's alone
  };
  static std::mutex mutex;
  static std::array<Retired, 4> retired{};
  static size_t count = 0;
  const std::lock_guard guard(mutex);
  const Retired oldest = std::exchange(retired[count++ % retired.size()], {channel, getpid()});
  if (oldest.owner == getpid()) soft::destroy_event_channel(oldest.channel);
}

}  // namespace

extern "C" {

ibv_context** rdma_get_devices(int* count) {
  if (count != nullptr) *count = 0;
  ibv_context* context = soft::device_present() ? soft::open_device() : nullptr;
  if (context == nullptr) return nullptr;
  auto* list = new (std::nothrow) ibv_context* [2] { context };
  if (list == nullptr) return soft::as_null(ENOMEM);
  if (count != nullptr) *count = 1;
  return list;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
  return can_connect() ? soft::create_event_channel() : nullptr;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) { retire(channel); }

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (event == nullptr) return soft::as_minus_one(EINVAL);
  if (soft::get_cm_event(channel, event) != 0) return -1;
  // Should this fail, the call that needs the domain tries again.
  if ((*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST) soft::use_default_pd((*event)->id);
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) { return soft::ack_cm_event(event); }

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space space) {
  return can_connect() ? soft::create_id(channel, id, context, space) : -1;
}

int rdma_destroy_id(rdma_cm_id* id) { return soft::destroy_id(id); }

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return soft::migrate_id(id, channel);
}

int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) {
  return soft::set_option(id, level, name, value, size);
}

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** result) {
  return soft::get_addrinfo(node, service, hints, result);
}

void rdma_freeaddrinfo(rdma_addrinfo* list) { soft::free_addrinfo(list); }

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* info, ibv_pd* pd, ibv_qp_init_attr* attr) {
  return can_connect() ? soft::create_ep(id, info, pd, attr) : -1;
}

void rdma_destroy_ep(rdma_cm_id* id) { soft::destroy_ep(id); }

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  return soft::bind_addr(id, address) == 0 ? soft::use_default_pd(id) : -1;
}

// Another thread may take the event at once, so the domain comes first.
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout) {
  if (id->pd == nullptr) id->pd = soft::default_pd();
  return id->pd != nullptr ? soft::resolve_addr(id, source, destination, timeout) : -1;
}

int rdma_resolve_route(rdma_cm_id* id, int timeout) { return soft::resolve_route(id, timeout); }

// Both families keep the port in the same place.
__be16 rdma_get_src_port(rdma_cm_id* id) { return id->route.addr.src_sin.sin_port; }

__be16 rdma_get_dst_port(rdma_cm_id* id) { return id->route.addr.dst_sin.sin_port; }

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  return soft::equip_qp(id, pd, attr);
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attr) {
  return soft::equip_qp_ex(id, attr);
}

void rdma_destroy_qp(rdma_cm_id* id) { soft::unequip_qp(id); }

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) {
  return soft::init_qp_attr(id, attr, mask);
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  return soft::equip_srq(id, pd, attr);
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return soft::equip_srq_ex(id, attr);
}

void rdma_destroy_srq(rdma_cm_id* id) { soft::unequip_srq(id); }

int rdma_listen(rdma_cm_id* id, int backlog) { return soft::listen(id, backlog); }

int rdma_get_request(rdma_cm_id* listener, rdma_cm_id** id) {
  return soft::get_request(listener, id);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* param) { return soft::connect(id, param); }

int rdma_accept(rdma_cm_id* id, rdma_conn_param* param) { return soft::accept(id, param); }

int rdma_reject(rdma_cm_id* id, const void* data, uint8_t size) {
  return soft::reject(id, data, size);
}

int rdma_establish(rdma_cm_id* id) { return soft::establish(id); }

int rdma_notify(rdma_cm_id* id, ibv_event_type event) { return soft::notify(id, event); }

int rdma_disconnect(rdma_cm_id* id) { return soft::disconnect(id); }

}  // extern "C"
