#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "util/fd.hpp"
#include "util/subnet.hpp"

namespace weft::verbs {

// The control calls of verbs and rdma_cm. The data path needs no table: ibv_post_send and its
// like already dispatch through the device's context.
struct Api {
  ibv_context** (*get_devices)(int*);
  int (*query_device)(ibv_context*, ibv_device_attr*);
  int (*query_port)(ibv_context*, uint8_t, ibv_port_attr*);
  int (*query_gid)(ibv_context*, uint8_t, int, ibv_gid*);
  ibv_pd* (*alloc_pd)(ibv_context*);
  int (*dealloc_pd)(ibv_pd*);
  ibv_mr* (*reg_mr)(ibv_pd*, void*, size_t, int);
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, uint64_t, size_t, uint64_t, int, int);
  int (*dereg_mr)(ibv_mr*);
  ibv_comp_channel* (*create_comp_channel)(ibv_context*);
  int (*destroy_comp_channel)(ibv_comp_channel*);
  int (*get_cq_event)(ibv_comp_channel*, ibv_cq**, void**);
  void (*ack_cq_events)(ibv_cq*, unsigned);
  ibv_cq* (*create_cq)(ibv_context*, int, void*, ibv_comp_channel*, int);
  int (*destroy_cq)(ibv_cq*);
  ibv_srq* (*create_srq)(ibv_pd*, ibv_srq_init_attr*);
  int (*destroy_srq)(ibv_srq*);
  ibv_qp* (*create_qp)(ibv_pd*, ibv_qp_init_attr*);
  int (*modify_qp)(ibv_qp*, ibv_qp_attr*, int);
  int (*query_qp)(ibv_qp*, ibv_qp_attr*, int, ibv_qp_init_attr*);
  int (*destroy_qp)(ibv_qp*);
  ibv_ah* (*create_ah)(ibv_pd*, ibv_ah_attr*);
  int (*destroy_ah)(ibv_ah*);

  rdma_event_channel* (*create_event_channel)();
  void (*destroy_event_channel)(rdma_event_channel*);
  int (*get_cm_event)(rdma_event_channel*, rdma_cm_event**);
  int (*ack_cm_event)(rdma_cm_event*);
  int (*create_id)(rdma_event_channel*, rdma_cm_id**, void*, rdma_port_space);
  int (*destroy_id)(rdma_cm_id*);
  int (*create_id_qp)(rdma_cm_id*, ibv_pd*, ibv_qp_init_attr*);
  void (*destroy_id_qp)(rdma_cm_id*);
  int (*set_option)(rdma_cm_id*, int, int, void*, size_t);
  int (*bind_addr)(rdma_cm_id*, sockaddr*);
  int (*resolve_addr)(rdma_cm_id*, sockaddr*, sockaddr*, int);
  int (*resolve_route)(rdma_cm_id*, int);
  int (*listen)(rdma_cm_id*, int);
  int (*connect)(rdma_cm_id*, rdma_conn_param*);
  int (*accept)(rdma_cm_id*, rdma_conn_param*);
  int (*reject)(rdma_cm_id*, const void*, uint8_t);
  int (*disconnect)(rdma_cm_id*);
};

extern const Api kSystemApi;
extern const Api kSoftApi;

// Whether this process was forked from one that had opened a domain on a NIC. It then lacks the
// descriptors of librdmacm's device contexts, and cannot have them opened again.
bool nics_belong_to_parent() noexcept;

extern const char* const kSoftName;
// Where a device of kSoftApi is. soft0 has no subnet: it has every address that the others lack.
struct SoftPlacement {
  std::optional<Subnet> subnet;
  int numa_node = -1;
};
SoftPlacement soft_placement(const ibv_context* context) noexcept;
// Why kSoftApi lists no device.
const char* soft_device_problem() noexcept;

template <class T, class Result = int>
struct Destroy {
  void operator()(T* object) const noexcept { call(object); }
  Result (*call)(T*);
};

// Owns a verbs or rdma_cm object.
template <class T, class Result = int>
using Handle = std::unique_ptr<T, Destroy<T, Result>>;

// Takes the result of the call `what`, and throws if that failed.
template <class T, class Result>
Handle<T, Result> own(T* object, Result (*destroy)(T*), const char* what) {
  if (object == nullptr) throw_errno(errno, what);
  return {object, {destroy}};
}

}  // namespace weft::verbs
