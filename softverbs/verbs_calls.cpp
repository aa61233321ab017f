// The entry points that mirror libibverbs.

#include "softverbs/async_events.hpp"
#include "softverbs/boundary.hpp"
#include "softverbs/qp.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {

ibv_pd* alloc_pd(ibv_context* context) noexcept { return create<Pd>(context); }

int dealloc_pd(ibv_pd* pd) noexcept { return destroy_if_unused<Pd>(pd); }

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, int access) noexcept {
  return reg_mr_iova(pd, address, length, reinterpret_cast<uintptr_t>(address), access);
}

ibv_mr* reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) noexcept {
  return create<Mr>(static_cast<Pd&>(*pd), address, length, iova, static_cast<uint32_t>(access));
}

ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                      int access) noexcept {
  return create<Mr>(static_cast<Pd&>(*pd), DmabufRange{fd, offset, length}, iova,
                    static_cast<uint32_t>(access));
}

int dereg_mr(ibv_mr* mr) noexcept { return destroy_if_unused<Mr>(mr); }

ibv_comp_channel* create_comp_channel(ibv_context* context) noexcept {
  return create<CompChannel>(context);
}

int destroy_comp_channel(ibv_comp_channel* channel) noexcept {
  return destroy_if_unused<CompChannel>(channel);
}

ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector) noexcept {
  if (vector != 0 || (channel != nullptr && channel->context != context))
    return errno = EINVAL, nullptr;
  return create<Cq>(context, entries, cq_context, static_cast<CompChannel*>(channel));
}

// Like libibverbs, this waits for the events that were taken to be acknowledged.
int destroy_cq(ibv_cq* cq) noexcept {
  auto* queue = static_cast<Cq*>(cq);
  if (queue->in_use()) return errno = EBUSY;
  if (auto* channel = static_cast<CompChannel*>(cq->channel)) {
    channel->events.withdraw([queue](const Cq* event) { return event == queue; });
    poll_until(Deadline(), [queue] { return queue->unacknowledged_events == 0; });
  }
  forget_events(cq);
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

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) noexcept {
  if ((mask & ~IBV_SRQ_LIMIT) != 0) return errno = EOPNOTSUPP;
  return mask == 0 || static_cast<Srq*>(srq)->queue().arm(*srq, attr->srq_limit) ? 0
                                                                                 : errno = EINVAL;
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) noexcept {
  *attr = static_cast<Srq*>(srq)->queue().attributes();
  return 0;
}

int destroy_srq(ibv_srq* srq) noexcept {
  if (!static_cast<Srq*>(srq)->in_use()) forget_events(srq);
  return destroy_if_unused<Srq>(srq);
}

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) noexcept {
  return create<Ah>(static_cast<Pd&>(*pd), *attr);
}

int destroy_ah(ibv_ah* ah) noexcept {
  delete static_cast<Ah*>(ah);
  return 0;
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  return create<Qp>(static_cast<Pd&>(*pd), *attr);
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) noexcept {
  return static_cast<Qp*>(qp)->modify_checked(*attr, mask);
}

int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init) noexcept {
  static_cast<Qp*>(qp)->query(*attr, *init);
  return 0;
}

int destroy_qp(ibv_qp* qp) noexcept {
  delete static_cast<Qp*>(qp);
  return 0;
}

}  // namespace weft::softverbs
