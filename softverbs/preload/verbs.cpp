// libibverbs: the objects.

#include <endian.h>

#include "softverbs/cm/more_calls.hpp"
#include "softverbs/preload/preload.hpp"

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  return soft::get_async_event(context, event);
}

void ibv_ack_async_event(ibv_async_event* event) { soft::ack_async_event(event); }

ibv_pd* ibv_alloc_pd(ibv_context* context) { return soft::alloc_pd(context); }

int ibv_dealloc_pd(ibv_pd* pd) { return soft::dealloc_pd(pd); }

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return soft::reg_mr(pd, address, length, access);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  return soft::reg_mr_iova(pd, address, length, iova, access);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  return ibv_reg_mr_iova(pd, address, length, iova, static_cast<int>(access));
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access) {
  return soft::reg_dmabuf_mr(pd, offset, length, iova, fd, access);
}

int ibv_dereg_mr(ibv_mr* mr) { return soft::dereg_mr(mr); }

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return soft::create_comp_channel(context);
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return soft::destroy_comp_channel(channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* cq_context,
                      ibv_comp_channel* channel, int vector) {
  return soft::create_cq(context, entries, cq_context, channel, vector);
}

int ibv_destroy_cq(ibv_cq* cq) { return soft::destroy_cq(cq); }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  return soft::get_cq_event(channel, cq, cq_context);
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) { soft::ack_cq_events(cq, count); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) { return soft::create_srq(pd, attr); }

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return soft::modify_srq(srq, attr, mask);
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attr) { return soft::query_srq(srq, attr); }

int ibv_destroy_srq(ibv_srq* srq) { return soft::destroy_srq(srq); }

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) { return soft::create_qp(pd, attr); }

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) { return soft::qp_to_qp_ex(qp); }

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  return soft::modify_qp(qp, attr, mask);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
  return soft::query_qp(qp, attr, mask, init);
}

// A copy promises no order among its bytes.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*opcode*/, uint32_t /*flags*/) {
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) { return soft::destroy_any_qp(qp); }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) { return soft::create_ah(pd, attr); }

int ibv_destroy_ah(ibv_ah* ah) { return soft::destroy_ah(ah); }

int ibv_init_ah_from_wc(ibv_context* /*context*/, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* attr) {
  const bool global = (wc->wc_flags & IBV_WC_GRH) != 0;
  if (port != 1 || (global && grh == nullptr)) return soft::as_minus_one(EINVAL);
  *attr = {.dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!global) return 0;
  const uint32_t first_word = be32toh(grh->version_tclass_flow);
  attr->is_global = 1;
  attr->grh = {.dgid = grh->sgid,
               .flow_label = first_word & 0xFFFFF,
               .hop_limit = 0xFF,
               .traffic_class = static_cast<uint8_t>(first_word >> 20)};
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port) {
  ibv_ah_attr attr{};
  if (ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) != 0) return nullptr;
  return soft::create_ah(pd, &attr);
}

}  // extern "C"
