#pragma once

#include <infiniband/verbs.h>

// Where Soft-RoCE and Soft-iWARP (Linux 6.12, rdma-core 44) depart from hardware. Every other
// device, soft0 included, is held to the hardware's column.
namespace weft::conformance {

template <class T>
struct Difference {
  T hardware;
  T soft_roce;
  T soft_iwarp = hardware;
};

using Behaviour = Difference<bool>;
using Outcome = Difference<ibv_wc_status>;

// The status of the request named.
inline constexpr Outcome kBadSource{IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR};
inline constexpr Outcome kBadBind{IBV_WC_MW_BIND_ERR, IBV_WC_WR_FLUSH_ERR};
inline constexpr Outcome kBadReceiveBuffer{IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR};
inline constexpr Outcome kReceiveTooShort{IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR};
inline constexpr Outcome kSendTooLong{IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR};
inline constexpr Outcome kDatagramAboveMtu{IBV_WC_LOC_LEN_ERR, IBV_WC_SUCCESS};
inline constexpr Outcome kWriteBeyondWindow{IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS};
inline constexpr Outcome kReadIntoLocalOnly{IBV_WC_LOC_PROT_ERR, IBV_WC_SUCCESS,
                                            IBV_WC_SUCCESS};  // on iWARP

inline constexpr Behaviour kReportsShortDatagramReceive{true, false};
inline constexpr Behaviour kFlushesReceivePostedInError{true, false};
inline constexpr Behaviour kRegistersDmabufs{true, false, false};
inline constexpr Behaviour kFlushIsSolicited{true, false};
inline constexpr Behaviour kRaisesAccessErrorEvent{true, false};
inline constexpr Behaviour kFlagsRemoteInvalidation{true, false};  // IBV_WC_WITH_INV
inline constexpr Behaviour kPostsMisalignedAtomic{true, false};    // and the target refuses it
inline constexpr Behaviour kBuilderNeedsInlineFlag{false, true};   // with ibv_wr_set_inline_data

}  // namespace weft::conformance
