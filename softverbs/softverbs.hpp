#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <optional>

#include "util/subnet.hpp"

// The control calls of soft0, a verbs device in user space that reaches the same user's processes
// on this host. Each has the signature and error convention of its namesake in libibverbs or
// librdmacm. The data path is the inline ibv_post_send, ibv_post_recv, ibv_post_srq_recv,
// ibv_poll_cq and ibv_req_notify_cq, which dispatch through the objects' context.
namespace weft::softverbs {

inline constexpr const char* kDeviceName = "soft0";

// Why get_devices() lists nothing, or null.
const char* device_problem() noexcept;
ibv_context** get_devices(int* count) noexcept;
// Where a device of SOFTVERBS_NICS is. Nothing for soft0, which has every other address.
struct Placement {
  Subnet subnet;
  int numa_node;  // or -1
};
std::optional<Placement> placement_of(const ibv_context* context) noexcept;
void free_devices(ibv_context** list) noexcept;
// The context of soft0, with its asynchronous events turned on. It is never closed.
ibv_context* open_device() noexcept;
int get_async_event(ibv_context* context, ibv_async_event* event);
void ack_async_event(ibv_async_event* event) noexcept;
int query_device(ibv_context* context, ibv_device_attr* attr) noexcept;
int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr) noexcept;
int query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) noexcept;

ibv_pd* alloc_pd(ibv_context* context) noexcept;
int dealloc_pd(ibv_pd* pd) noexcept;
ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, int access) noexcept;
ibv_mr* reg_mr_iova(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) noexcept;
ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                      int access) noexcept;
int dereg_mr(ibv_mr* mr) noexcept;

ibv_comp_channel* create_comp_channel(ibv_context* context) noexcept;
int destroy_comp_channel(ibv_comp_channel* channel) noexcept;
ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector) noexcept;
int destroy_cq(ibv_cq* cq) noexcept;
int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context);
void ack_cq_events(ibv_cq* cq, unsigned count) noexcept;

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) noexcept;
int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) noexcept;
int query_srq(ibv_srq* srq, ibv_srq_attr* attr) noexcept;
int destroy_srq(ibv_srq* srq) noexcept;
ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) noexcept;
int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) noexcept;
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) noexcept;
ibv_qp_ex* qp_to_qp_ex(ibv_qp* qp) noexcept;
int destroy_qp(ibv_qp* qp) noexcept;
ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) noexcept;
int destroy_ah(ibv_ah* ah) noexcept;

rdma_event_channel* create_event_channel() noexcept;
void destroy_event_channel(rdma_event_channel* channel) noexcept;
int get_cm_event(rdma_event_channel* channel, rdma_cm_event** event);
int ack_cm_event(rdma_cm_event* event) noexcept;

int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
              rdma_port_space space) noexcept;
int destroy_id(rdma_cm_id* id) noexcept;
int create_id_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) noexcept;
void destroy_id_qp(rdma_cm_id* id) noexcept;
int set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) noexcept;
int bind_addr(rdma_cm_id* id, sockaddr* address) noexcept;
int resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* destination, int timeout) noexcept;
int resolve_route(rdma_cm_id* id, int timeout) noexcept;
int listen(rdma_cm_id* id, int backlog) noexcept;
int connect(rdma_cm_id* id, rdma_conn_param* param) noexcept;
int accept(rdma_cm_id* id, rdma_conn_param* param) noexcept;
int reject(rdma_cm_id* id, const void* data, uint8_t size) noexcept;
int disconnect(rdma_cm_id* id) noexcept;

}  // namespace weft::softverbs
