// ibv_modify_qp and ibv_query_qp.

#include "softverbs/boundary.hpp"
#include "softverbs/qp.hpp"

namespace weft::softverbs {
namespace {

// The attributes that a transition needs, and those that it may also take.
struct Rule {
  ibv_qp_type type;
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};

constexpr int kRcInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kUdInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
constexpr int kRcRunning = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
constexpr int kUdRunning = IBV_QP_CUR_STATE | IBV_QP_QKEY;

constexpr std::array kRules{
    Rule{IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, kRcInit, 0},
    Rule{IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, kRcInit},
    Rule{IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    Rule{IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
         kRcRunning},
    Rule{IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, kRcRunning},
    Rule{IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, kUdInit, 0},
    Rule{IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, kUdInit},
    Rule{IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    Rule{IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, kUdRunning},
    Rule{IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, kUdRunning},
};

bool values_fit(const ibv_qp_attr& attr, int mask) noexcept {
  const auto unless = [mask](int bit, bool fits) { return (mask & bit) == 0 || fits; };
  const ibv_ah_attr& address = attr.ah_attr;
  return unless(IBV_QP_PORT, attr.port_num == 1) &&
         unless(IBV_QP_PKEY_INDEX, attr.pkey_index == 0) &&
         unless(IBV_QP_AV,
                address.port_num == 1 && (address.is_global == 0 || address.grh.sgid_index == 0)) &&
         unless(IBV_QP_PATH_MTU, attr.path_mtu >= IBV_MTU_256 && attr.path_mtu <= IBV_MTU_4096) &&
         unless(IBV_QP_MAX_QP_RD_ATOMIC, attr.max_rd_atomic <= kMaxReadsInFlight) &&
         unless(IBV_QP_MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic <= kMaxReadsInFlight) &&
         unless(IBV_QP_TIMEOUT, attr.timeout < 32) &&
         unless(IBV_QP_MIN_RNR_TIMER, attr.min_rnr_timer < 32) &&
         unless(IBV_QP_RETRY_CNT, attr.retry_cnt < 8) &&
         unless(IBV_QP_RNR_RETRY, attr.rnr_retry < 8);
}

int check_transition(ibv_qp_type type, ibv_qp_state from, const ibv_qp_attr& attr, int mask) {
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : from;
  if (to == IBV_QPS_SQD || (mask & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_CAP)) != 0) {
    return EOPNOTSUPP;
  }
  mask &= ~IBV_QP_STATE;
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) return mask == 0 ? 0 : EINVAL;
  const bool allowed = std::any_of(kRules.begin(), kRules.end(), [&](const Rule& rule) {
    return rule.type == type && rule.from == from && rule.to == to &&
           (mask & ~rule.optional) == rule.required;
  });
  return allowed && values_fit(attr, mask) ? 0 : EINVAL;
}

void copy_attributes(ibv_qp_attr& to, const ibv_qp_attr& from, int mask) noexcept {
  const auto copy = [&](int bit, auto ibv_qp_attr::*field) {
    if ((mask & bit) != 0) to.*field = from.*field;
  };
  copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  copy(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  copy(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  copy(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  copy(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  copy(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  copy(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  copy(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
}

}  // namespace

int Qp::modify_checked(const ibv_qp_attr& attr, int mask) noexcept {
  std::unique_lock guard(device_.mutex());
  const int error = check_transition(qp_type, failed() ? IBV_QPS_ERR : state, attr, mask);
  return error != 0 ? errno = error : errno_of([&] { apply(attr, mask, guard); });
}

int Qp::modify(const ibv_qp_attr& attr, int mask) noexcept {
  std::unique_lock guard(device_.mutex());
  return errno_of([&] { apply(attr, mask, guard); });
}

void Qp::apply(const ibv_qp_attr& attr, int mask, std::unique_lock<std::mutex>& guard) {
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : state;
  copy_attributes(attr_, attr, mask);
  if (to == IBV_QPS_RESET) return reset();
  if (to == IBV_QPS_RTR && qp_type == IBV_QPT_RC) {
    if (auto link = pairing_.link_to(attr_.dest_qp_num, guard)) {
      if (attr_.dest_qp_num == qp_num) far_end_ = pairing_.link_to(qp_num, guard);
      if (const Nic* nic = nic_of(context)) link->lay_cable(*nic, nic->subnet.address);
      attach(std::move(link));
    }
  }
  publish_attributes();
  if (to == IBV_QPS_RTS && state != IBV_QPS_RTS) start_sending();
  state = to;
  initialized_ = true;
  if (to == IBV_QPS_ERR) fail_and_flush();
}

void Qp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init) noexcept {
  const std::lock_guard guard(device_.mutex());
  if (failed()) state = IBV_QPS_ERR;
  attr = attr_;
  attr.qp_state = attr.cur_qp_state = state;
  attr.cap = init_.cap;
  init = init_;
}

}  // namespace weft::softverbs
