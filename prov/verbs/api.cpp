#include "prov/verbs/api.hpp"

#include <atomic>

#include "core/log.hpp"
#include "softverbs/log.hpp"
#include "softverbs/softverbs.hpp"

namespace weft::verbs {

namespace {

// The process that has opened a domain on a NIC, or zero.
constinit std::atomic<pid_t> nic_user{0};

// The kernel ends an id's connection, and frees its port, when the last copy of its channel's
// descriptor is closed. So no forked child may have one.
template <auto Create, class... Args>
auto* create_channel(Args... args) {
  const ForkLock lock;
  auto* channel = Create(args...);
  if (channel != nullptr) lock.mark(channel->fd);
  return channel;
}

template <auto Destroy, class Channel>
auto destroy_channel(Channel* channel) {
  const ForkLock lock;
  lock.unmark(channel->fd);
  return Destroy(channel);
}

// Every domain has a completion channel, so from here on the device's descriptors stand for our
// queue pairs and regions. They are librdmacm's, which never closes them.
ibv_comp_channel* create_completion_channel(ibv_context* context) {
  nic_user = getpid();
  for (const int fd : {context->cmd_fd, context->async_fd}) ForkLock().mark(fd);
  return create_channel<ibv_create_comp_channel>(context);
}

// After a fork, an older kernel may move the parent to a copy of a page that the device still has.
// libibverbs prevents that by leaving registered pages out of the child, if it is asked in time.
// Some drivers' first queue is already too late.
ibv_context** get_devices(int* count) {
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0)
    Log().warn("another library has registered memory already: to fork, set RDMAV_FORK_SAFE=1");
  return rdma_get_devices(count);
}

// Nothing else of soft0's can be called before this.
ibv_context** get_soft_devices(int* count) {
  softverbs::set_log([](const char* line) { Log("soft0").warn("%s", line); });
  return softverbs::get_devices(count);
}

}  // namespace

constinit const Api kSystemApi{
    .get_devices = get_devices,
    .query_device = ibv_query_device,
    .query_port = [](ibv_context* context, uint8_t port,
                     ibv_port_attr* attr) { return ibv_query_port(context, port, attr); },
    .query_gid = ibv_query_gid,
    .alloc_pd = ibv_alloc_pd,
    .dealloc_pd = ibv_dealloc_pd,
    .reg_mr = ibv_reg_mr,
    .reg_dmabuf_mr = ibv_reg_dmabuf_mr,
    .dereg_mr = ibv_dereg_mr,
    .create_comp_channel = create_completion_channel,
    .destroy_comp_channel = destroy_channel<ibv_destroy_comp_channel>,
    .get_cq_event = ibv_get_cq_event,
    .ack_cq_events = ibv_ack_cq_events,
    .create_cq = ibv_create_cq,
    .destroy_cq = ibv_destroy_cq,
    .create_srq = ibv_create_srq,
    .destroy_srq = ibv_destroy_srq,
    .create_qp = ibv_create_qp,
    .modify_qp = ibv_modify_qp,
    .query_qp = ibv_query_qp,
    .destroy_qp = ibv_destroy_qp,
    .create_ah = ibv_create_ah,
    .destroy_ah = ibv_destroy_ah,
    .create_event_channel = create_channel<rdma_create_event_channel>,
    .destroy_event_channel = destroy_channel<rdma_destroy_event_channel>,
    .get_cm_event = rdma_get_cm_event,
    .ack_cm_event = rdma_ack_cm_event,
    .create_id = rdma_create_id,
    .destroy_id = rdma_destroy_id,
    .create_id_qp = rdma_create_qp,
    .destroy_id_qp = rdma_destroy_qp,
    .set_option = rdma_set_option,
    .bind_addr = rdma_bind_addr,
    .resolve_addr = rdma_resolve_addr,
    .resolve_route = rdma_resolve_route,
    .listen = rdma_listen,
    .connect = rdma_connect,
    .accept = rdma_accept,
    .reject = rdma_reject,
    .disconnect = rdma_disconnect,
};

constinit const Api kSoftApi{
    .get_devices = get_soft_devices,
    .query_device = softverbs::query_device,
    .query_port = softverbs::query_port,
    .query_gid = softverbs::query_gid,
    .alloc_pd = softverbs::alloc_pd,
    .dealloc_pd = softverbs::dealloc_pd,
    .reg_mr = softverbs::reg_mr,
    .reg_dmabuf_mr = softverbs::reg_dmabuf_mr,
    .dereg_mr = softverbs::dereg_mr,
    .create_comp_channel = softverbs::create_comp_channel,
    .destroy_comp_channel = softverbs::destroy_comp_channel,
    .get_cq_event = softverbs::get_cq_event,
    .ack_cq_events = softverbs::ack_cq_events,
    .create_cq = softverbs::create_cq,
    .destroy_cq = softverbs::destroy_cq,
    .create_srq = softverbs::create_srq,
    .destroy_srq = softverbs::destroy_srq,
    .create_qp = softverbs::create_qp,
    .modify_qp = softverbs::modify_qp,
    .query_qp = softverbs::query_qp,
    .destroy_qp = softverbs::destroy_qp,
    .create_ah = softverbs::create_ah,
    .destroy_ah = softverbs::destroy_ah,
    .create_event_channel = softverbs::create_event_channel,
    .destroy_event_channel = softverbs::destroy_event_channel,
    .get_cm_event = softverbs::get_cm_event,
    .ack_cm_event = softverbs::ack_cm_event,
    .create_id = softverbs::create_id,
    .destroy_id = softverbs::destroy_id,
    .create_id_qp = softverbs::create_id_qp,
    .destroy_id_qp = softverbs::destroy_id_qp,
    .set_option = softverbs::set_option,
    .bind_addr = softverbs::bind_addr,
    .resolve_addr = softverbs::resolve_addr,
    .resolve_route = softverbs::resolve_route,
    .listen = softverbs::listen,
    .connect = softverbs::connect,
    .accept = softverbs::accept,
    .reject = softverbs::reject,
    .disconnect = softverbs::disconnect,
};

constinit const char* const kSoftName = softverbs::kDeviceName;

bool nics_belong_to_parent() noexcept { return nic_user != 0 && nic_user != getpid(); }

SoftPlacement soft_placement(const ibv_context* context) noexcept {
  const auto placement = softverbs::placement_of(context);
  return placement ? SoftPlacement{placement->subnet, placement->numa_node} : SoftPlacement{};
}

const char* soft_device_problem() noexcept {
  const char* problem = softverbs::device_problem();
  return problem != nullptr ? problem : "it could not be opened";
}

}  // namespace weft::verbs
