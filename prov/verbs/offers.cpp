// What each endpoint type can do.

#include "prov/verbs/offers.hpp"

#include "core/context.hpp"
#include "prov/rdm/wire.hpp"
#include "prov/verbs/channel/sizes.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/send_queue.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::verbs {
namespace {

constexpr uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t kTxFlags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
constexpr uint64_t kReliableTxFlags = kTxFlags | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

void describe_domain(fi_domain_attr& domain, const Device& device) {
  set_text(domain.name, device.name);
  domain.threading = FI_THREAD_SAFE;
  domain.control_progress = FI_PROGRESS_AUTO;
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_key_size = sizeof(uint64_t);
  domain.cq_cnt = domain.cntr_cnt = device.limits.max_cq;
  domain.ep_cnt = domain.tx_ctx_cnt = domain.rx_ctx_cnt = device.limits.max_qp;
  domain.max_ep_tx_ctx = domain.max_ep_rx_ctx = 1;
  domain.max_ep_stx_ctx = domain.max_ep_srx_ctx = device.limits.max_qp;
  domain.mr_iov_limit = 1;
  domain.mr_cnt = device.limits.max_mr;
  domain.caps = kReach;
}

void describe_rdm(fi_info& info) {
  constexpr uint64_t kKinds = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE;
  // Atomics pass through the target's CPU and RMA may not, so neither is ordered after the other.
  constexpr uint64_t kOrder = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |
                              FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
                              FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
  // The queues live in our memory, so they have no limit worth the name.
  constexpr size_t kQueueLimit = size_t{1} << 24;
  *info.tx_attr = {.caps = kKinds | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_NAMED_RX_CTX,
                   .op_flags = kReliableTxFlags,
                   .msg_order = kOrder,
                   .inject_size = kInjectSize,
                   .size = kQueueLimit,
                   .iov_limit = kIovLimit,
                   .rma_iov_limit = kIovLimit};
  *info.rx_attr = {.caps = kKinds | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV |
                           FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT,
                   .op_flags = FI_COMPLETION | FI_MULTI_RECV,
                   .msg_order = kOrder,
                   .size = kQueueLimit,
                   .iov_limit = kIovLimit};
  info.caps = FI_AV_USER_ID;
  fi_ep_attr& ep = *info.ep_attr;
  ep.protocol = FI_PROTO_WEFT_RDM;
  ep.protocol_version = rdm::kWireVersion;
  ep.max_msg_size = ep.max_order_raw_size = ep.max_order_war_size = ep.max_order_waw_size =
      rdm::kMaxMessage;
  fi_domain_attr& domain = *info.domain_attr;
  domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  domain.cq_data_size = sizeof(uint64_t);
  domain.max_ep_tx_ctx = domain.max_ep_rx_ctx = rdm::kMostContexts;
  domain.max_err_data = sizeof(sockaddr_in6);
}

void describe_dgram(fi_info& info, const Device& device) {
  const size_t depth = std::min(device.limits.max_qp_wr, device.limits.max_cqe / 2);
  *info.tx_attr = {.caps = FI_MSG | FI_SEND,
                   .op_flags = kTxFlags,
                   .inject_size = kInjectSize,
                   .size = depth,
                   .iov_limit = kIovLimit};
  *info.rx_attr = {
      .caps = FI_MSG | FI_RECV, .op_flags = FI_COMPLETION, .size = depth, .iov_limit = kIovLimit};
  info.ep_attr->protocol = FI_PROTO_IB_UD;
  info.ep_attr->protocol_version = 1;
  info.ep_attr->max_msg_size = device.mtu();
  info.domain_attr->cq_data_size = sizeof(uint32_t);
}

// The sizes leave room for a send queue's own requests, and let one device CQ hold both queues.
void describe_msg(fi_info& info, const Device& device) {
  constexpr uint64_t kOrder = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |
                              FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR |
                              FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW;
  const ibv_device_attr& limits = device.limits;
  const size_t depth = std::min(limits.max_qp_wr, limits.max_cqe / 2);
  const size_t send_depth = std::min<size_t>(depth, device.max_send_depth());
  const size_t sges = std::min<size_t>(kIovLimit, limits.max_sge);
  const size_t send_sges = std::clamp<size_t>(limits.max_sge_rd, 1, sges);
  const uint64_t atomics = limits.atomic_cap != IBV_ATOMIC_NONE ? FI_ATOMIC : 0;
  *info.tx_attr = {.caps = FI_MSG | FI_SEND | FI_RMA | atomics | FI_READ | FI_WRITE | FI_FENCE,
                   .op_flags = kReliableTxFlags,
                   .msg_order = kOrder,
                   .inject_size = std::min<size_t>(kInjectSize, device.max_inline),
                   .size = send_depth - SendQueue::signal_interval(send_depth),
                   .iov_limit = send_sges,
                   .rma_iov_limit = 1};
  *info.rx_attr = {.caps = FI_MSG | FI_RECV | FI_RMA | atomics | FI_REMOTE_READ | FI_REMOTE_WRITE,
                   .mode = FI_RX_CQ_DATA,
                   .op_flags = FI_COMPLETION,
                   .msg_order = kOrder,
                   .size = depth,
                   .iov_limit = sges};
  info.mode = FI_RX_CQ_DATA;
  fi_ep_attr& ep = *info.ep_attr;
  ep.protocol = device.iwarp ? FI_PROTO_IWARP : FI_PROTO_RDMA_CM_IB_RC;
  ep.protocol_version = 1;
  ep.max_msg_size = ep.max_order_raw_size = ep.max_order_waw_size = device.max_message;
  fi_domain_attr& domain = *info.domain_attr;
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  // Without RNR retry, a send that finds no receive ends the connection.
  if (device.iwarp) domain.resource_mgmt = FI_RM_DISABLED;
  domain.cq_data_size = device.has_immediates ? sizeof(uint32_t) : 0;
  domain.max_ep_srx_ctx = limits.max_srq;
  domain.max_err_data = CmId::kMaxData;
}

}  // namespace

Info make_offer(const Interface& interface, fi_ep_type type, bool with_device_memory) {
  const Device& device = *interface.device;
  if (type == FI_EP_RDM && !channel::Sizes::fit(device)) return nullptr;
  if (type == FI_EP_DGRAM && device.iwarp) return nullptr;
  Info info = copy_info(nullptr);
  set_text(info->fabric_attr->name, interface.fabric);
  set_source(*info, interface.address);
  describe_domain(*info->domain_attr, device);
  info->ep_attr->type = type;
  info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;
  if (type == FI_EP_RDM) describe_rdm(*info);
  if (type == FI_EP_MSG) describe_msg(*info, device);
  if (type == FI_EP_DGRAM) describe_dgram(*info, device);
  if (with_device_memory && type != FI_EP_DGRAM) {
    // Collectives need host memory.
    for (uint64_t* caps : {&info->tx_attr->caps, &info->rx_attr->caps})
      *caps = (*caps | FI_HMEM) & ~FI_COLLECTIVE;
  }
  info->caps |= info->tx_attr->caps | info->rx_attr->caps | kReach;
  return info;
}

size_t device_atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) noexcept {
  const bool native = (datatype == FI_UINT64 || datatype == FI_INT64) &&
                      (op == FI_SUM || op == FI_CSWAP || op == FI_ATOMIC_READ);
  return native && is_valid_atomic(form, datatype, op) ? 1 : 0;
}

}  // namespace weft::verbs
