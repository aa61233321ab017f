#include "prov/verbs/rdm/rail.hpp"

#include "core/log.hpp"

namespace weft::verbs::rdm {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kMostRequests = 8192;

}  // namespace

Rail::Rail(const Protection& protection, const Settings& settings)
    : protection_(protection),
      receive_buffers_(
          std::min<size_t>(settings.receive_buffers,
                           std::min(device().limits.max_srq_wr, device().limits.max_cqe / 2))),
      packet_size_(sizeof(Header) + settings.eager_size),
      stride_((packet_size_ + kCacheLine - 1) / kCacheLine * kCacheLine),
      memory_((receive_buffers_ + kSendBuffers) * stride_),
      region_(protection.register_memory(memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE)) {
  const size_t requests = std::min(kMostRequests, device().limits.max_cqe - receive_buffers_);
  plentiful_requests_ = (requests - std::min(kMostEarlyRequests, requests / 2)) / 2;
  cq_ = device().create_cq(receive_buffers_ + requests);
  srq_ = device().create_srq(protection.pd.get(), receive_buffers_, 1);
  prebuild_requests();

  std::byte* next = memory_.data();
  for (size_t i = 0; i < receive_buffers_; ++i, next += stride_) {
    recycle(reinterpret_cast<uintptr_t>(next));
  }
  for (SendBuffer& buffer : send_buffers_) {
    buffer.data = std::exchange(next, next + stride_);
    give_buffer(buffer);
  }
}

void Rail::prebuild_requests() noexcept {
  for (Prebuilt<ibv_send_wr>* send : {&inline_, &buffered_}) {
    send->request = {.sg_list = &send->sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    send->sge.lkey = region_->lkey;
  }
  inline_.sge.addr = reinterpret_cast<uintptr_t>(inline_packet());
  ibv_recv_wr* following = nullptr;
  for (auto receive = receives_.rbegin(); receive != receives_.rend(); ++receive) {
    receive->request = {.next = following, .sg_list = &receive->sge, .num_sge = 1};
    receive->sge = {.length = static_cast<uint32_t>(packet_size_), .lkey = region_->lkey};
    following = &receive->request;
  }
}

// The queue has a place for every buffer, so only a failed device refuses.
void Rail::repost() noexcept {
  ibv_recv_wr* first = &receives_[kRepostBatch - std::exchange(recycled_, 0)].request;
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_srq_recv(srq(), first, &refused)) {
    Log().warn("ibv_post_srq_recv on %s: %s", device().name.c_str(), describe(from_errno(error)));
  }
}

}  // namespace weft::verbs::rdm
