#include "prov/verbs/channel/own_receives.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

OwnReceives::OwnReceives(const Rail& rail, size_t sends)
    : rail_(rail),
      count_(rail.credits() + rdm::kMostFreePackets),
      serial_(rail.chain()->next_serial()),
      reserved_(count_ + sends),
      memory_(count_ * rail.stride()),
      region_(rail.protection().register_memory(memory_.data(), memory_.size(),
                                                IBV_ACCESS_LOCAL_WRITE)),
      cq_(rail.chain()->reserve(reserved_)) {}

void OwnReceives::post_all(ibv_qp* qp) {
  qp_ = qp;
  for (uint32_t index = 0; index < count_; ++index) {
    if (const Status status = post(index); status != Status::kOk) throw Error{status};
  }
}

Status OwnReceives::post(uint32_t index) noexcept {
  ibv_sge sge{reinterpret_cast<uintptr_t>(buffer(index)),
              static_cast<uint32_t>(sizeof(rdm::Header) + rail_.eager_size()), region_->lkey};
  ibv_recv_wr request{.wr_id = serial_ << 32 | uint64_t{index} << 1, .sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_recv(qp_, &request, &refused);
  if (error == 0) return Status::kOk;
  return Log().refuse(from_errno(error), "ibv_post_recv on %s: %s", rail_.device().name.c_str(),
                      describe(from_errno(error)));
}

}  // namespace weft::verbs::channel
