// rdma_set_option

#include "softverbs/cm/entry.hpp"
#include "softverbs/softverbs.hpp"

namespace weft::softverbs {
namespace {

int set_ack_timeout(rdma_cm_id* id, uint8_t exponent) noexcept {
  if (exponent >= 32) return fail_with(EINVAL);
  static_cast<CmId*>(id)->ack_timeout = exponent;
  if (id->qp == nullptr) return 0;
  return static_cast<Qp*>(id->qp)->modify({.timeout = exponent}, IBV_QP_TIMEOUT) == 0 ? 0 : -1;
}

}  // namespace

// There are no packets to mark, and a port is free as soon as its id is gone.
int set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) noexcept {
  const bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
  const bool is_int = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
  if (level != RDMA_OPTION_ID || !(is_byte || is_int)) return fail_with(EOPNOTSUPP);
  if (value == nullptr || size != (is_byte ? 1 : sizeof(int))) return fail_with(EINVAL);
  if (name == RDMA_OPTION_ID_ACK_TIMEOUT) return set_ack_timeout(id, *static_cast<uint8_t*>(value));
  if (name != RDMA_OPTION_ID_AFONLY) return 0;
  return with_id(id, [&](CmId& owner) { owner.v6_only = *static_cast<int*>(value) != 0; });
}

}  // namespace weft::softverbs
