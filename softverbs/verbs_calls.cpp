// The entry points that mirror libibverbs.

#include <cstring>

#include "softverbs/boundary.hpp"
#include "softverbs/qp.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

template <class T, class Handle>
int destroy_if_unused(Handle* handle) noexcept {
  auto* object = static_cast<T*>(handle);
  if (object->in_use()) return errno = EBUSY;
  delete object;
  return 0;
}

ibv_context make_context() noexcept {
  static ibv_device device{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
  std::strncpy(device.name, kDeviceName, sizeof device.name - 1);
  ibv_context context{.device = &device, .cmd_fd = -1, .async_fd = -1, .num_comp_vectors = 1};
  context.ops.poll_cq = [](ibv_cq* cq, int count, ibv_wc* completions) {
    return static_cast<Cq*>(cq)->poll(count, completions);
  };
  context.ops.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
    return static_cast<Cq*>(cq)->arm(solicited_only != 0);
  };
  context.ops.post_send = [](ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
    return static_cast<Qp*>(qp)->post_send(wr, bad);
  };
  context.ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    return static_cast<Qp*>(qp)->post_receive(wr, bad);
  };
  context.ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    return static_cast<Srq*>(srq)->queue().post(wr, bad);
  };
  return context;
}

}  // namespace

ibv_context* the_context() noexcept {
  static ibv_context context = make_context();
  return &context;
}

ibv_context** get_devices(int* count) noexcept {
  static std::array<ibv_context*, 2> list{the_context(), nullptr};
  if (count != nullptr) *count = 1;
  return list.data();
}

void free_devices(ibv_context** /*list*/) noexcept {}

int query_device(ibv_context* /*context*/, ibv_device_attr* attr) noexcept {
  *attr = {.max_mr_size = PTRDIFF_MAX,
           .page_size_cap = static_cast<uint64_t>(getpagesize()),
           .max_qp = kMaxQps,
           .max_qp_wr = kMaxWorkRequests,
           .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN,
           .max_sge = kMaxSges,
           .max_sge_rd = kMaxSges,
           .max_cq = kMaxCqs,
           .max_cqe = kMaxCqEntries,
           .max_mr = kMaxKeys - 1,
           .max_pd = kMaxQps,
           .max_qp_rd_atom = kMaxReadsInFlight,
           .max_qp_init_rd_atom = kMaxReadsInFlight,
           .atomic_cap = IBV_ATOMIC_NONE,
           .max_srq = kMaxQps,
           .max_srq_wr = kMaxWorkRequests,
           .max_srq_sge = kMaxSges,
           .phys_port_cnt = 1};
  return 0;
}

int query_port(ibv_context* /*context*/, uint8_t port, ibv_port_attr* attr) noexcept {
  if (port != 1) return errno = EINVAL;
  *attr = {.state = IBV_PORT_ACTIVE,
           .max_mtu = IBV_MTU_4096,
           .active_mtu = IBV_MTU_4096,
           .max_msg_sz = kMaxMessage,
           .link_layer = IBV_LINK_LAYER_ETHERNET};
  return 0;
}

ibv_pd* alloc_pd(ibv_context* /*context*/) noexcept { return create<Pd>(); }

int dealloc_pd(ibv_pd* pd) noexcept { return destroy_if_unused<Pd>(pd); }

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, int access) noexcept {
  return create<Mr>(static_cast<Pd&>(*pd), address, length, static_cast<uint32_t>(access));
}

int dereg_mr(ibv_mr* mr) noexcept {
  delete static_cast<Mr*>(mr);
  return 0;
}

ibv_comp_channel* create_comp_channel(ibv_context* /*context*/) noexcept {
  return create<CompChannel>();
}

int destroy_comp_channel(ibv_comp_channel* channel) noexcept {
  return destroy_if_unused<CompChannel>(channel);
}

ibv_cq* create_cq(ibv_context* /*context*/, int entries, void* cq_context,
                  ibv_comp_channel* channel, int /*vector*/) noexcept {
  return create<Cq>(entries, cq_context, static_cast<CompChannel*>(channel));
}

// Like libibverbs, this waits for the events that were taken to be acknowledged.
int destroy_cq(ibv_cq* cq) noexcept {
  auto* queue = static_cast<Cq*>(cq);
  if (queue->in_use()) return errno = EBUSY;
  if (auto* channel = static_cast<CompChannel*>(cq->channel)) {
    channel->events.withdraw([queue](const Cq* event) { return event == queue; });
    poll_until(Deadline(), [queue] { return queue->unacknowledged_events == 0; });
  }
  delete queue;
  return 0;
}

int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  EventQueue<Cq*>& events = static_cast<CompChannel*>(channel)->events;
  while (events.wait()) {
    *cq = events.pop([](Cq* taken) { ++taken->unacknowledged_events; });
    if (*cq == nullptr) continue;
    *cq_context = (*cq)->cq_context;
    return 0;
  }
  return -1;
}

void ack_cq_events(ibv_cq* cq, unsigned count) noexcept {
  static_cast<Cq*>(cq)->unacknowledged_events -= count;
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) noexcept {
  return create<Srq>(static_cast<Pd&>(*pd), *attr);
}

int destroy_srq(ibv_srq* srq) noexcept { return destroy_if_unused<Srq>(srq); }

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  return create<Qp>(static_cast<Pd&>(*pd), *attr);
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) noexcept {
  return static_cast<Qp*>(qp)->modify(*attr, mask);
}

int destroy_qp(ibv_qp* qp) noexcept {
  delete static_cast<Qp*>(qp);
  return 0;
}

}  // namespace weft::softverbs
