#include "prov/verbs/channel/handover.hpp"

#include "prov/verbs/send_queue.hpp"
#include "util/fd.hpp"

namespace weft::verbs::channel {

Handover::Handover(const ProtectionDomain& protection, Data data)
    : data_(std::move(data)),
      region_(protection.register_memory(data_->data(), data_->size(), IBV_ACCESS_LOCAL_WRITE)),
      cq_(protection.device.create_cq(2 * size_t{pieces()} + 1, nullptr)) {}

ibv_qp_init_attr Handover::queue_attributes() const noexcept {
  return {.send_cq = cq_.get(), .recv_cq = cq_.get(), .cap = {pieces() + 1, pieces(), 1, 1}};
}

ibv_sge Handover::piece(size_t index) const noexcept {
  const size_t start = index * kPiece;
  return {reinterpret_cast<uintptr_t>(data_->data() + start),
          static_cast<uint32_t>(std::min(kPiece, data_->size() - start)), region_->lkey};
}

void Handover::post_receives(ibv_qp* qp) {
  for (; due_ < pieces(); ++due_) {
    ibv_sge sge = piece(due_);
    ibv_recv_wr request{.sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(qp, &request, &refused))
      throw_errno(error, "ibv_post_recv");
  }
}

// The read of no bytes at the end shows their arrival, also on iWARP.
void Handover::post_sends(ibv_qp* qp, Scratch* scratch) {
  for (size_t index = 0; index <= pieces(); ++index) {
    const bool is_receipt = index == pieces();
    ibv_sge sge = is_receipt ? ibv_sge{} : piece(index);
    ibv_send_wr request{.sg_list = &sge,
                        .num_sge = is_receipt ? 0 : 1,
                        .opcode = is_receipt ? IBV_WR_RDMA_READ : IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    if (is_receipt && scratch != nullptr) scratch->fill_in(request);
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(qp, &request, &refused))
      throw_errno(error, "ibv_post_send");
    ++due_;
  }
}

Status Handover::poll() noexcept {
  for (ibv_wc completion{}; due_ != 0; --due_) {
    const int count = ibv_poll_cq(cq_.get(), 1, &completion);
    if (count <= 0) return count == 0 ? Status::kAgain : Status::kIo;
    if (completion.status != IBV_WC_SUCCESS) return status_of(completion.status);
  }
  return Status::kOk;
}

}  // namespace weft::verbs::channel
