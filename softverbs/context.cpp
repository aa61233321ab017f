// The devices' contexts, their operation table, and their limits.

#include <cstdio>
#include <cstring>

#include "softverbs/boundary.hpp"
#include "softverbs/cable.hpp"
#include "softverbs/faults.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/qp.hpp"
#include "softverbs/softverbs.hpp"
#include "softverbs/window.hpp"

namespace weft::softverbs {
namespace {

void add_data_path(ibv_context_ops& ops) noexcept {
  ops.poll_cq = [](ibv_cq* cq, int count, ibv_wc* completions) {
    return static_cast<Cq*>(cq)->poll(count, completions);
  };
  ops.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
    return static_cast<Cq*>(cq)->arm(solicited_only != 0);
  };
  ops.post_send = [](ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
    return static_cast<Qp*>(qp)->post_send(wr, bad);
  };
  ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    return static_cast<Qp*>(qp)->post_receive(wr, bad);
  };
  ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    return static_cast<Srq*>(srq)->queue().post(wr, bad);
  };
}

// The caller's structure is as long as its headers made it.
template <class T>
int copy_out(const T& from, void* to, size_t size) noexcept {
  std::memset(to, 0, size);
  std::memcpy(to, &from, std::min(size, sizeof from));
  return 0;
}

// The header's inline calls answer EOPNOTSUPP for the entries that stay null.
void add_control_path(verbs_context& extended) noexcept {
  extended.create_cq_ex = create_cq_ex;
  extended.create_qp_ex = create_qp_ex;
  extended.query_port = [](ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size) {
    ibv_port_attr attr{};
    const int error = query_port(context, port, &attr);
    return error != 0 ? error : copy_out(attr, out, size);
  };
  extended.query_device_ex = [](ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                                ibv_device_attr_ex* out, size_t size) {
    ibv_device_attr_ex attr{.phys_port_cnt_ex = 1};
    query_device(context, &attr.orig_attr);
    attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
    return copy_out(attr, out, size);
  };
  extended.alloc_td = [](ibv_context* context, ibv_td_init_attr* attr) -> ibv_td* {
    if (!profile().thread_domains) return errno = EOPNOTSUPP, nullptr;
    return attr->comp_mask == 0 ? create<Td>(context) : (errno = EINVAL, nullptr);
  };
  extended.dealloc_td = destroy_if_unused<Td, ibv_td>;
  extended.alloc_parent_domain = [](ibv_context* /*context*/,
                                    ibv_parent_domain_init_attr* attr) -> ibv_pd* {
    return create<Pd>(*attr);
  };
  ibv_context_ops& ops = extended.context.ops;
  ops.alloc_mw = [](ibv_pd* pd, ibv_mw_type type) -> ibv_mw* {
    return create<Mw>(static_cast<Pd&>(*pd), type);
  };
  ops.dealloc_mw = [](ibv_mw* window) {
    delete static_cast<Mw*>(window);
    return 0;
  };
}

struct Contexts {
  Contexts() noexcept;

  std::array<ibv_device, 1 + kMostNics> devices{};
  std::array<verbs_context, 1 + kMostNics> extended{};
  std::array<ibv_context*, 2 + kMostNics> list{};
};

Contexts::Contexts() noexcept {
  const bool iwarp = profile().iwarp;
  for (size_t i = 0; i <= nics().size(); ++i) {
    devices[i] = {.node_type = iwarp ? IBV_NODE_RNIC : IBV_NODE_CA,
                  .transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB};
    std::snprintf(devices[i].name, sizeof devices[i].name, "soft%zu", i);
    extended[i] = {.sz = sizeof extended[i],
                   .context = {.device = &devices[i],
                               .cmd_fd = -1,
                               .async_fd = -1,
                               .num_comp_vectors = 1,
                               .abi_compat = __VERBS_ABI_IS_EXTENDED}};
    list[i] = &extended[i].context;
    add_data_path(list[i]->ops);
    add_posting_faults(list[i]->ops);
    add_control_path(extended[i]);
  }
}

Contexts& contexts() noexcept {
  static Contexts all;
  return all;
}

}  // namespace

ibv_context* context_of(size_t number) noexcept { return contexts().list[number]; }

const char* device_problem() noexcept {
  static_assert(NodeSegment::kLeastSize <= 3 << 20);
  if (profile().problem != nullptr) return profile().problem;
  if (file_size_limit() >= NodeSegment::kLeastSize) return nullptr;
  return "the file size limit (ulimit -f) is too low for its shared memory: allow 3 MiB or more";
}

ibv_context** get_devices(int* count) noexcept {
  const size_t present = device_problem() == nullptr ? 1 + nics().size() : 0;
  if (count != nullptr) *count = static_cast<int>(present);
  return present != 0 ? contexts().list.data() : &contexts().list.back();
}

std::optional<Placement> placement_of(const ibv_context* context) noexcept {
  const Nic* nic = nic_of(context);
  return nic != nullptr ? std::optional(Placement{nic->subnet, nic->numa_node}) : std::nullopt;
}

void free_devices(ibv_context** /*list*/) noexcept {}

int query_device(ibv_context* /*context*/, ibv_device_attr* attr) noexcept {
  const Profile& limits = profile();
  const auto number = [](uint32_t value, bool present = true) {
    return present ? static_cast<int>(value) : 0;
  };
  const uint32_t keys = keys_within(file_size_limit()) - 1;
  const unsigned windows = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  *attr = {.node_guid = htobe64(kGuid),
           .sys_image_guid = htobe64(kGuid),
           .max_mr_size = PTRDIFF_MAX,
           .page_size_cap = static_cast<uint64_t>(getpagesize()),
           .vendor_id = limits.vendor_id,
           .vendor_part_id = limits.part_id,
           .max_qp = kMaxQps,
           .max_qp_wr = number(limits.max_work_requests),
           .device_cap_flags = (limits.iwarp ? 0 : unsigned{IBV_DEVICE_RC_RNR_NAK_GEN}) |
                               (limits.windows || limits.claims_windows ? windows : 0),
           .max_sge = number(limits.max_sges),
           .max_sge_rd = number(limits.max_read_sges),
           .max_cq = kMaxCqs,
           .max_cqe = number(limits.max_cq_entries),
           .max_mr = number(keys),
           .max_pd = kMaxQps,
           .max_qp_rd_atom = kMaxReadsInFlight,
           .max_res_rd_atom = kMaxReadsInFlight * kMaxQps,
           .max_qp_init_rd_atom = kMaxReadsInFlight,
           .atomic_cap = limits.atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
           .max_mw = number(keys, limits.windows),
           .max_ah = number(kMaxQps, limits.datagrams),
           .max_srq = number(kMaxQps, limits.shared_receives),
           .max_srq_wr = number(limits.max_work_requests, limits.shared_receives),
           .max_srq_sge = number(limits.max_sges, limits.shared_receives),
           .max_pkeys = 1,
           .phys_port_cnt = 1};
  return 0;
}

int query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) noexcept {
  constexpr uint64_t kLinkLocalPrefix = 0xFE80ULL << 48;
  if (port != 1 || index != 0) return errno = EINVAL, -1;
  ibv_device_attr attr{};
  query_device(context, &attr);
  gid->global = {htobe64(kLinkLocalPrefix), attr.node_guid};
  return 0;
}

int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr) noexcept {
  constexpr uint8_t kPolling = 2;
  constexpr uint8_t kLinkUp = 5;
  if (port != 1) return errno = EINVAL;
  const Condition condition = condition_of(context);
  if (condition == Condition::kGone) return errno = EIO;
  const bool is_down = port_is_down() || condition == Condition::kDown;
  const Nic* nic = nic_of(context);
  *attr = {.state = is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
           .max_mtu = IBV_MTU_4096,
           .active_mtu = IBV_MTU_4096,
           .gid_tbl_len = 1,
           .max_msg_sz = profile().max_message,
           .pkey_tbl_len = 1,
           .lid = kLid,
           .sm_lid = kLid,
           .max_vl_num = 1,
           .active_width = nic != nullptr ? nic->width : uint8_t{1},
           .active_speed = nic != nullptr ? nic->speed : uint8_t{1},
           .phys_state = is_down ? kPolling : kLinkUp,
           .link_layer = static_cast<uint8_t>(profile().ethernet ? IBV_LINK_LAYER_ETHERNET
                                                                 : IBV_LINK_LAYER_INFINIBAND)};
  return 0;
}

}  // namespace weft::softverbs
