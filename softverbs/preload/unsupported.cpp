// What soft0 does not have. Left to the system's libraries, these would misread our objects.

#include <rdma/rsocket.h>

#include "softverbs/preload/preload.hpp"

extern "C" {

// Sharing objects between processes.
ibv_context* ibv_import_device(int) { return soft::as_null(EOPNOTSUPP); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return soft::as_null(EOPNOTSUPP); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return soft::as_null(EOPNOTSUPP); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return soft::as_null(EOPNOTSUPP); }
void ibv_unimport_pd(ibv_pd*) {}
void ibv_unimport_mr(ibv_mr*) {}
void ibv_unimport_dm(ibv_dm*) {}

// Changing an object in place.
int ibv_rereg_mr(ibv_mr*, int, ibv_pd*, void*, size_t, int) {
  errno = EOPNOTSUPP;
  return IBV_REREG_MR_ERR_INPUT;  // the region is still valid
}
int ibv_resize_cq(ibv_cq*, int) { return soft::as_code(EOPNOTSUPP); }

// Multicast and Ethernet addresses.
int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return soft::as_code(EOPNOTSUPP); }
int ibv_detach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return soft::as_code(EOPNOTSUPP); }
int rdma_join_multicast(rdma_cm_id*, sockaddr*, void*) { return soft::as_minus_one(EOPNOTSUPP); }
int rdma_join_multicast_ex(rdma_cm_id*, rdma_cm_join_mc_attr_ex*, void*) {
  return soft::as_minus_one(EOPNOTSUPP);
}
int rdma_leave_multicast(rdma_cm_id*, sockaddr*) { return soft::as_minus_one(EOPNOTSUPP); }
int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -soft::as_code(EOPNOTSUPP);
}

// Enhanced connection establishment.
int ibv_set_ece(ibv_qp*, ibv_ece*) { return soft::as_code(EOPNOTSUPP); }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return soft::as_code(EOPNOTSUPP); }
int rdma_set_local_ece(rdma_cm_id*, ibv_ece*) { return soft::as_minus_one(EOPNOTSUPP); }
int rdma_get_remote_ece(rdma_cm_id*, ibv_ece*) { return soft::as_minus_one(EOPNOTSUPP); }
int rdma_reject_ece(rdma_cm_id*, const void*, uint8_t) { return soft::as_minus_one(EOPNOTSUPP); }

// rsockets reach into librdmacm's private part of an id. The other calls need one to exist.
int rsocket(int, int, int) { return soft::as_minus_one(EOPNOTSUPP); }

// How a vendor's library, as in mlx5dv_open_device, opens a device.
ibv_context* verbs_open_device(ibv_device*, void*) { return soft::as_null(EOPNOTSUPP); }

// Programs probe every device with these, which take it to be their vendor's without checking.
int efadv_query_device(ibv_context*, void*, uint32_t) { return soft::as_code(EOPNOTSUPP); }
int mlx4dv_query_device(ibv_context*, void*) { return soft::as_code(EOPNOTSUPP); }

}  // extern "C"
