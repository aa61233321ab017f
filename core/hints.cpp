#include "core/hints.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <initializer_list>

namespace weft {
namespace {

constexpr uint64_t kMessageKinds = FI_MSG | FI_TAGGED;
constexpr uint64_t kRemoteKinds = FI_RMA | FI_ATOMIC;
constexpr uint64_t kMessageModifiers = FI_SEND | FI_RECV;
constexpr uint64_t kRmaModifiers = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kReach = FI_LOCAL_COMM | FI_REMOTE_COMM;
// These capabilities are granted only on request, because they slow down weft or the client.
constexpr uint64_t kOnRequest =
    FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_NAMED_RX_CTX | FI_AV_USER_ID | FI_COLLECTIVE;
constexpr int kRmaMrModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

// These are given as numbers, because later headers deprecate or drop the names.
constexpr int kMrBasic = 1;
constexpr int kMrScalable = 2;
constexpr uint64_t kLocalMrMode = uint64_t{1} << 55;
constexpr uint64_t kEveryTagBit = 0xAAAAAAAAAAAAAAAA;

// Hints with a blank in place of each missing structure.
struct Wanted {
  template <class T>
  static const T& or_blank(const T* attr) noexcept {
    static constexpr T kBlank{};
    return attr != nullptr ? *attr : kBlank;
  }

  explicit Wanted(const fi_info* hints) noexcept : info(or_blank(hints)) {}

  const fi_info& info;
  const fi_tx_attr& tx = or_blank(info.tx_attr);
  const fi_rx_attr& rx = or_blank(info.rx_attr);
  const fi_ep_attr& ep = or_blank(info.ep_attr);
  const fi_domain_attr& domain = or_blank(info.domain_attr);
  const fi_fabric_attr& fabric = or_blank(info.fabric_attr);
};

struct Check {
  const char* name;
  bool met;
};

const char* first_unmet(std::initializer_list<Check> checks) noexcept {
  for (const Check& check : checks) {
    if (!check.met) return check.name;
  }
  return nullptr;
}

bool within(uint64_t bits, uint64_t offered) noexcept { return (bits & ~offered) == 0; }

bool same_name(const char* wanted, const char* offered) noexcept {
  return wanted == nullptr || std::strcmp(wanted, offered) == 0;
}

bool is_scalable(const fi_ep_attr& ep) noexcept {
  const auto several = [](size_t count) { return count > 1 && count != FI_SHARED_CONTEXT; };
  return several(ep.tx_ctx_cnt) || several(ep.rx_ctx_cnt);
}

const char* check_queues(const fi_info& offer, const Wanted& wanted) noexcept {
  const fi_tx_attr& tx = *offer.tx_attr;
  const fi_rx_attr& rx = *offer.rx_attr;
  return first_unmet({
      {"caps", within(wanted.info.caps | wanted.tx.caps | wanted.rx.caps, offer.caps)},
      {"caps: FI_COLLECTIVE on a scalable endpoint",
       ((wanted.info.caps | wanted.tx.caps | wanted.rx.caps) & FI_COLLECTIVE) == 0 ||
           !is_scalable(wanted.ep)},
      {"tx_attr->op_flags", within(wanted.tx.op_flags, tx.op_flags)},
      {"tx_attr->msg_order", within(wanted.tx.msg_order, tx.msg_order)},
      {"tx_attr->comp_order", within(wanted.tx.comp_order, tx.comp_order)},
      {"tx_attr->inject_size", wanted.tx.inject_size <= tx.inject_size},
      {"tx_attr->size", wanted.tx.size <= tx.size},
      {"tx_attr->iov_limit", wanted.tx.iov_limit <= tx.iov_limit},
      {"tx_attr->rma_iov_limit", wanted.tx.rma_iov_limit <= tx.rma_iov_limit},
      {"tx_attr->tclass", dscp_of(wanted.tx.tclass).has_value()},
      {"rx_attr->op_flags", within(wanted.rx.op_flags, rx.op_flags)},
      {"rx_attr->msg_order", within(wanted.rx.msg_order, rx.msg_order)},
      {"rx_attr->comp_order", within(wanted.rx.comp_order, rx.comp_order)},
      {"rx_attr->size", wanted.rx.size <= rx.size},
      {"rx_attr->iov_limit", wanted.rx.iov_limit <= rx.iov_limit},
  });
}

const char* check_endpoint(const fi_info& offer, const fi_ep_attr& wanted) noexcept {
  const fi_ep_attr& ep = *offer.ep_attr;
  const fi_domain_attr& domain = *offer.domain_attr;
  const auto contexts = [](size_t count, size_t most, size_t most_sharing) {
    return count == FI_SHARED_CONTEXT ? most_sharing != 0 : count <= most;
  };
  return first_unmet({
      {"ep_attr->type", wanted.type == FI_EP_UNSPEC || wanted.type == ep.type},
      {"ep_attr->protocol", wanted.protocol == FI_PROTO_UNSPEC || wanted.protocol == ep.protocol},
      {"ep_attr->protocol_version", wanted.protocol_version <= ep.protocol_version},
      {"ep_attr->max_msg_size", wanted.max_msg_size <= ep.max_msg_size},
      {"ep_attr->max_order_raw_size", wanted.max_order_raw_size <= ep.max_order_raw_size},
      {"ep_attr->max_order_war_size", wanted.max_order_war_size <= ep.max_order_war_size},
      {"ep_attr->max_order_waw_size", wanted.max_order_waw_size <= ep.max_order_waw_size},
      {"ep_attr->tx_ctx_cnt",
       contexts(wanted.tx_ctx_cnt, domain.max_ep_tx_ctx, domain.max_ep_stx_ctx)},
      {"ep_attr->rx_ctx_cnt",
       contexts(wanted.rx_ctx_cnt, domain.max_ep_rx_ctx, domain.max_ep_srx_ctx)},
      {"ep_attr->auth_key_size", wanted.auth_key_size == 0},
  });
}

const char* check_domain(const fi_domain_attr& domain, const fi_domain_attr& wanted) noexcept {
  return first_unmet({
      {"domain_attr->name", same_name(wanted.name, domain.name)},
      {"domain_attr->threading", wanted.threading <= FI_THREAD_ENDPOINT},
      {"domain_attr->tclass", dscp_of(wanted.tclass).has_value()},
      {"domain_attr->resource_mgmt", wanted.resource_mgmt <= domain.resource_mgmt},
      {"domain_attr->av_type", wanted.av_type <= FI_AV_TABLE},
      {"domain_attr->cq_data_size", wanted.cq_data_size <= domain.cq_data_size},
      {"domain_attr->cq_cnt", wanted.cq_cnt <= domain.cq_cnt},
      {"domain_attr->ep_cnt", wanted.ep_cnt <= domain.ep_cnt},
      {"domain_attr->tx_ctx_cnt", wanted.tx_ctx_cnt <= domain.tx_ctx_cnt},
      {"domain_attr->rx_ctx_cnt", wanted.rx_ctx_cnt <= domain.rx_ctx_cnt},
      {"domain_attr->max_ep_tx_ctx", wanted.max_ep_tx_ctx <= domain.max_ep_tx_ctx},
      {"domain_attr->max_ep_rx_ctx", wanted.max_ep_rx_ctx <= domain.max_ep_rx_ctx},
      {"domain_attr->max_ep_stx_ctx", wanted.max_ep_stx_ctx <= domain.max_ep_stx_ctx},
      {"domain_attr->max_ep_srx_ctx", wanted.max_ep_srx_ctx <= domain.max_ep_srx_ctx},
      {"domain_attr->cntr_cnt", wanted.cntr_cnt <= domain.cntr_cnt},
      {"domain_attr->mr_iov_limit", wanted.mr_iov_limit <= domain.mr_iov_limit},
      {"domain_attr->mr_cnt", wanted.mr_cnt <= domain.mr_cnt},
      {"domain_attr->caps", within(wanted.caps, domain.caps)},
      {"domain_attr->auth_key_size", wanted.auth_key_size == 0},
  });
}

// A primary capability is given only on request, unless none is requested. A kind of transfer gets
// all of its directions unless some are named.
uint64_t choose_caps(uint64_t offered, uint64_t wanted) noexcept {
  uint64_t caps = wanted | kReach | FI_FENCE;
  if ((wanted & (kMessageKinds | kRemoteKinds | FI_COLLECTIVE)) == 0)
    caps |= kMessageKinds | kRemoteKinds;
  if (wanted == 0) caps |= FI_DIRECTED_RECV;
  if ((caps & kMessageKinds) != 0 && (wanted & kMessageModifiers) == 0) caps |= kMessageModifiers;
  if ((caps & kRemoteKinds) != 0 && (wanted & kRmaModifiers) == 0) caps |= kRmaModifiers;
  if ((caps & (FI_MSG | FI_RECV)) == (FI_MSG | FI_RECV)) caps |= FI_MULTI_RECV;
  if ((caps & FI_SOURCE_ERR) != 0) caps |= FI_SOURCE;
  return caps & offered;
}

// MPICH before 5.0.2 offers the modes of real RDMA only once it has been turned down without them.
// It is known by its first offer, together with a tag format and FI_ASYNC_IOV.
bool will_ask_again(const Wanted& wanted) noexcept {
  return (wanted.domain.mr_mode & (kRmaMrModes | FI_MR_ENDPOINT)) == FI_MR_ENDPOINT &&
         wanted.ep.mem_tag_format != 0 && (wanted.info.mode & FI_ASYNC_IOV) != 0;
}

// RMA and atomics that were not asked for are dropped if the application cannot meet their terms.
const char* settle_modes(fi_info& offer, const Wanted& wanted, bool any_mr_mode) noexcept {
  fi_domain_attr& domain = *offer.domain_attr;
  const int mr_mode = wanted.domain.mr_mode;
  const bool keys = any_mr_mode || mr_mode == kMrBasic || within(kRmaMrModes, mr_mode);
  const bool consumes = within(offer.mode & FI_RX_CQ_DATA, wanted.info.mode | wanted.rx.mode);
  if ((wanted.info.caps & kRemoteKinds) == 0 && !(keys && consumes)) {
    offer.caps &= ~(kRemoteKinds | kRmaModifiers | FI_RMA_EVENT);
  }
  const bool remote = (offer.caps & kRemoteKinds) != 0;
  const bool rma = (offer.caps & FI_RMA) != 0;
  if (remote && !keys && (offer.ep_attr->type != FI_EP_RDM || will_ask_again(wanted)))
    return "domain_attr->mr_mode";
  // CQ data that takes no receive is slow, so it has to be asked for.
  if (rma && !consumes && wanted.domain.cq_data_size == 0) domain.cq_data_size = 0;
  if (!rma || !consumes) offer.mode = offer.rx_attr->mode = 0;
  // With FI_RMA_EVENT every access passes through the CPU, which needs none of the modes.
  const bool by_device = remote && keys && (offer.caps & FI_RMA_EVENT) == 0;
  if (!by_device && (domain.mr_mode & FI_MR_LOCAL) == 0) domain.mr_mode = 0;
  if (mr_mode == kMrBasic || mr_mode == kMrScalable) {
    if ((domain.mr_mode & FI_MR_LOCAL) != 0) offer.mode |= wanted.info.mode & kLocalMrMode;
    domain.mr_mode = mr_mode;
  } else {
    domain.mr_mode &= any_mr_mode ? kRmaMrModes : mr_mode;
    // It saves asking the runtimes about every buffer.
    if ((offer.caps & FI_HMEM) != 0) domain.mr_mode |= mr_mode & FI_MR_HMEM;
  }
  return nullptr;
}

template <class T>
void prefer(T& field, T wanted) noexcept {
  if (wanted != T{}) field = wanted;
}

void adopt_choices(fi_info& offer, size_t default_queue_size, const Wanted& wanted) noexcept {
  fi_tx_attr& tx = *offer.tx_attr;
  fi_rx_attr& rx = *offer.rx_attr;
  tx.caps &= offer.caps;
  rx.caps &= offer.caps;
  tx.op_flags = wanted.tx.op_flags;
  rx.op_flags = wanted.rx.op_flags;
  tx.size = wanted.tx.size != 0 ? wanted.tx.size : std::min(tx.size, default_queue_size);
  rx.size = wanted.rx.size != 0 ? wanted.rx.size : std::min(rx.size, default_queue_size);
  tx.tclass = wanted.tx.tclass != FI_TC_UNSPEC ? wanted.tx.tclass : wanted.domain.tclass;
  prefer(offer.ep_attr->tx_ctx_cnt, wanted.ep.tx_ctx_cnt);
  prefer(offer.ep_attr->rx_ctx_cnt, wanted.ep.rx_ctx_cnt);
  if ((offer.caps & FI_TAGGED) != 0) {
    offer.ep_attr->mem_tag_format = kEveryTagBit;
    prefer(offer.ep_attr->mem_tag_format, wanted.ep.mem_tag_format);
  }
  fi_domain_attr& domain = *offer.domain_attr;
  prefer(domain.threading, wanted.domain.threading);
  prefer(domain.control_progress, wanted.domain.control_progress);
  // The target's CPU carries out atomics, and a target that expects no messages may never poll.
  // So it does RMA with device memory, unless a NIC carries that and reaches both ends.
  if (offer.ep_attr->type == FI_EP_RDM &&
      ((offer.caps & (FI_ATOMIC | kMessageKinds)) == FI_ATOMIC ||
       (within(FI_HMEM | FI_RMA, offer.caps) &&
        (offer.caps & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0)))
    domain.data_progress = FI_PROGRESS_AUTO;
  prefer(domain.data_progress, wanted.domain.data_progress);
  prefer(domain.tclass, wanted.domain.tclass);
  prefer(domain.resource_mgmt, wanted.domain.resource_mgmt);
  prefer(domain.av_type, wanted.domain.av_type);
  offer.handle = wanted.info.handle;
}

}  // namespace

const char* apply_hints(fi_info& offer, size_t default_queue_size, const fi_info* hints) noexcept {
  const Wanted wanted(hints);
  if (!same_name(wanted.fabric.name, offer.fabric_attr->name)) return "fabric_attr->name";
  for (const char* unmet : {check_endpoint(offer, wanted.ep), check_queues(offer, wanted),
                            check_domain(*offer.domain_attr, wanted.domain)}) {
    if (unmet != nullptr) return unmet;
  }
  if (hints == nullptr) {
    offer.caps &= ~kOnRequest;
  } else {
    const uint64_t caps =
        wanted.info.caps != 0 ? wanted.info.caps : wanted.tx.caps | wanted.rx.caps;
    offer.caps = choose_caps(offer.caps, caps);
    const bool any_mr_mode = hints->domain_attr == nullptr;
    if (const char* unmet = settle_modes(offer, wanted, any_mr_mode)) return unmet;
    // It has a price: a write that is in doubt after a broken connection cannot be repeated.
    if (offer.ep_attr->type == FI_EP_RDM &&
        ((wanted.tx.msg_order | wanted.rx.msg_order) & FI_ORDER_RMA_WAW) == 0) {
      offer.tx_attr->msg_order = offer.rx_attr->msg_order &= ~FI_ORDER_RMA_WAW;
    }
  }
  adopt_choices(offer, default_queue_size, wanted);
  return nullptr;
}

const char* find_excess(const fi_info& offer, const fi_info& wanted) noexcept {
  fi_ep_attr endpoint = Wanted(&wanted).ep;
  if (endpoint.protocol == FI_PROTO_RXM) endpoint.protocol = FI_PROTO_UNSPEC;  // from the alias
  const char* unmet = check_endpoint(offer, endpoint);
  return unmet != nullptr ? unmet : check_queues(offer, Wanted(&wanted));
}

std::optional<uint8_t> dscp_of(uint32_t tclass) noexcept {
  constexpr std::array<uint8_t, 6> kByLabel{0, 18, 46, 10, 8, 48};
  constexpr uint32_t kCodePoints = 64;
  if (tclass == FI_TC_UNSPEC) return 0;
  if (tclass - FI_TC_DSCP < kCodePoints) return fi_tc_dscp_get(tclass);
  if (tclass - FI_TC_LABEL < kByLabel.size()) return kByLabel[tclass - FI_TC_LABEL];
  return std::nullopt;
}

bool registers_locally(const fi_info& info) noexcept {
  return (info.domain_attr->mr_mode & FI_MR_LOCAL) != 0 || (info.mode & kLocalMrMode) != 0;
}

bool uses_provider_keys(const fi_info& info) noexcept {
  return info.domain_attr->mr_mode == kMrBasic || within(kRmaMrModes, info.domain_attr->mr_mode);
}

}  // namespace weft
