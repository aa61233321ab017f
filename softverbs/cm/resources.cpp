// The verbs objects that librdmacm creates on an id's behalf.

#include "softverbs/cm/entry.hpp"
#include "softverbs/cm/more_calls.hpp"
#include "softverbs/softverbs.hpp"

namespace weft::softverbs {
namespace {

// The domain that was asked for, or the id's, or the default. Null, with errno, if there is none.
ibv_pd* choose_pd(rdma_cm_id* id, ibv_pd* asked) noexcept {
  if (id->verbs == nullptr || (asked != nullptr && asked->context != id->verbs)) {
    errno = EINVAL;
    return nullptr;
  }
  if (asked != nullptr) return asked;
  if (id->verbs != context_of(0) && id->pd == nullptr) return errno = EINVAL, nullptr;
  return use_default_pd(id) == 0 ? id->pd : nullptr;
}

bool supply_cq(rdma_cm_id* id, uint32_t entries, ibv_comp_channel*& channel, ibv_cq*& cq) noexcept {
  channel = create_comp_channel(id->verbs);
  if (channel == nullptr) return false;
  cq = create_cq(id->verbs, static_cast<int>(std::max(entries, 1U)), id, channel, 0);
  return cq != nullptr;
}

void remove_cq(ibv_comp_channel*& channel, ibv_cq*& cq) noexcept {
  if (channel == nullptr) return;
  if (cq != nullptr) destroy_cq(std::exchange(cq, nullptr));
  destroy_comp_channel(std::exchange(channel, nullptr));
}

void remove_cqs(rdma_cm_id* id) noexcept {
  const int error = errno;
  remove_cq(id->send_cq_channel, id->send_cq);
  remove_cq(id->recv_cq_channel, id->recv_cq);
  errno = error;
}

uint32_t receive_depth(const ibv_qp_cap& cap, ibv_srq* srq) noexcept {
  ibv_srq_attr shared{};
  return srq != nullptr && query_srq(srq, &shared) == 0 ? shared.max_wr : cap.max_recv_wr;
}

// Completes either kind of attributes, and gives the id what `make` creates from them.
template <class Attr, class Make>
int equip(rdma_cm_id* id, Attr& asked, Make make) noexcept {
  if (id->qp != nullptr) return fail_with(EINVAL);
  if (asked.qp_type != id->qp_type) return fail_with(EOPNOTSUPP);
  remove_cqs(id);  // of a queue pair that ibv_destroy_qp took
  Attr attr = asked;
  if (attr.srq == nullptr) attr.srq = id->srq;
  const bool supplied = (attr.send_cq != nullptr ||
                         supply_cq(id, attr.cap.max_send_wr, id->send_cq_channel, id->send_cq)) &&
                        (attr.recv_cq != nullptr || supply_cq(id, receive_depth(attr.cap, attr.srq),
                                                              id->recv_cq_channel, id->recv_cq));
  if (attr.send_cq == nullptr) attr.send_cq = id->send_cq;
  if (attr.recv_cq == nullptr) attr.recv_cq = id->recv_cq;
  if (!supplied || give_qp(id, make(attr)) != 0) {
    remove_cqs(id);
    return -1;
  }
  asked.cap = attr.cap;
  return 0;
}

}  // namespace

// Never freed, since regions may outlive every id. A forked child gets its own.
ibv_pd* default_pd() noexcept {
  static std::mutex mutex;
  static ibv_pd* pd = nullptr;
  static pid_t owner = 0;
  const std::lock_guard guard(mutex);
  if (pd == nullptr || owner != getpid()) pd = alloc_pd(context_of(0));
  owner = getpid();
  return pd;
}

int use_default_pd(rdma_cm_id* id) noexcept {
  if (id->verbs != context_of(0) || id->pd != nullptr) return 0;
  id->pd = default_pd();
  return id->pd != nullptr ? 0 : -1;
}

int equip_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept {
  ibv_pd* domain = choose_pd(id, pd);
  if (domain == nullptr) return -1;
  return equip(id, *attr, [domain](ibv_qp_init_attr& full) { return create_qp(domain, &full); });
}

int equip_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attr) noexcept {
  ibv_pd* domain = choose_pd(id, (attr->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attr->pd : nullptr);
  if (domain == nullptr) return -1;
  return equip(id, *attr, [domain](ibv_qp_init_attr_ex& full) {
    full.comp_mask |= IBV_QP_INIT_ATTR_PD;
    full.pd = domain;
    return verbs_get_ctx(domain->context)->create_qp_ex(domain->context, &full);
  });
}

void unequip_qp(rdma_cm_id* id) noexcept {
  destroy_id_qp(id);
  remove_cqs(id);
}

int equip_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) noexcept {
  if (id->srq != nullptr) return fail_with(EINVAL);
  ibv_pd* domain = choose_pd(id, pd);
  if (domain == nullptr) return -1;
  id->srq = create_srq(domain, attr);
  if (id->srq == nullptr) return -1;
  id->pd = domain;
  return 0;
}

int equip_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) noexcept {
  const uint32_t mask = attr->comp_mask;
  if ((mask & ~(IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD)) != 0 ||
      ((mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 && attr->srq_type != IBV_SRQT_BASIC)) {
    return fail_with(EOPNOTSUPP);
  }
  ibv_srq_init_attr basic{attr->srq_context, attr->attr};
  const int result = equip_srq(id, (mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attr->pd : nullptr, &basic);
  attr->attr = basic.attr;
  return result;
}

void unequip_srq(rdma_cm_id* id) noexcept {
  if (id->srq != nullptr && destroy_srq(id->srq) == 0) id->srq = nullptr;
}

int destroy_any_qp(ibv_qp* qp) noexcept {
  const int error = errno_of([qp] {
    const std::shared_ptr<QpOwners> owners = per_process<QpOwners>();
    const std::lock_guard guard(static_cast<Pd*>(qp->pd)->device().mutex());
    if (const auto found = owners->find(qp); found != owners->end()) found->second->release_qp();
  });
  return error != 0 ? error : destroy_qp(qp);
}

}  // namespace weft::softverbs
