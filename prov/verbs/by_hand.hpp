#pragma once

#include <array>

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// Connects an RC queue pair to another without rdma_cm, which iWARP does not allow. `path` has the
// attributes of all three steps.
inline void connect_by_hand(const Device& device, ibv_qp& qp, const ibv_qp& other,
                            ibv_qp_attr path) {
  constexpr std::array<std::pair<ibv_qp_state, int>, 3> kSteps{
      {{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
       {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
       {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_MAX_QP_RD_ATOMIC}}};
  path.dest_qp_num = other.qp_num;
  for (const auto& step : kSteps) {
    path.qp_state = step.first;
    if (const int error = device.api.modify_qp(&qp, &path, IBV_QP_STATE | step.second))
      throw_errno(error, "ibv_modify_qp");
  }
}

}  // namespace weft::verbs
