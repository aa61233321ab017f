#pragma once

#include <rdma/rdma_cma.h>

// The rest of librdmacm, which applications use and the provider does not. Conventions are as in
// softverbs.hpp.
namespace weft::softverbs {

// In cm_calls.cpp.
int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) noexcept;
// Acknowledges the event that a synchronous id keeps.
void drop_event(rdma_cm_id* id) noexcept;
// Makes a new queue pair the id's, or else destroys it. Null fails, with errno as it is.
int give_qp(rdma_cm_id* id, ibv_qp* qp) noexcept;

// In endpoints.cpp.
int create_ep(rdma_cm_id** id, rdma_addrinfo* info, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept;
void destroy_ep(rdma_cm_id* id) noexcept;
int get_request(rdma_cm_id* listener, rdma_cm_id** id);
int migrate_id(rdma_cm_id* id, rdma_event_channel* channel) noexcept;
int notify(rdma_cm_id* id, ibv_event_type event) noexcept;
int establish(rdma_cm_id* id) noexcept;

// In resources.cpp. These supply the protection domain and the CQs that the caller leaves out.
ibv_pd* default_pd() noexcept;
int use_default_pd(rdma_cm_id* id) noexcept;  // if the id is on soft0 and has no domain
int equip_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept;
int equip_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* attr) noexcept;
void unequip_qp(rdma_cm_id* id) noexcept;
int equip_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) noexcept;
int equip_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) noexcept;
void unequip_srq(rdma_cm_id* id) noexcept;
// Destroys a queue pair that may be an id's.
int destroy_any_qp(ibv_qp* qp) noexcept;

// In addrinfo.cpp.
int get_addrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                 rdma_addrinfo** result);
void free_addrinfo(rdma_addrinfo* list) noexcept;

}  // namespace weft::softverbs
