#include "prov/verbs/channel/rail.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

// With these, some 1,400 peers can stop with all the requests that they are assured of.
constexpr size_t kCqEntries = 16383;
constexpr size_t kLeastReceiveBuffers = 64;
constexpr size_t kLeastSendBuffers = 16;

bool shares_receives(const Device& device) noexcept {
  return !device.iwarp && device.limits.max_srq != 0;
}

// Half of a CQ is left for sends.
uint32_t most_shared_buffers(const Device& device) noexcept {
  if (!shares_receives(device)) return 0;
  return std::min(device.limits.max_srq_wr, device.limits.max_cqe / 2);
}

uint32_t most_credits(const Device& device) noexcept {
  if (shares_receives(device)) return UINT16_MAX;
  const uint32_t depth = std::min(device.limits.max_qp_wr, device.limits.max_cqe / 2);
  return depth - std::min(depth, rdm::kMostFreePackets);
}

}  // namespace

bool Rail::fits(const Device& device) noexcept {
  return most_credits(device) >= rdm::kLeastCredits &&
         device.max_message >= sizeof(rdm::Header) + rdm::kLeastEagerSize;
}

Rail::Rail(const ProtectionDomain& protection, const Settings& settings, ibv_comp_channel* channel)
    : protection_(protection),
      trusts_peers_(!settings.windows),
      windows_(protection.pd.get()),
      receive_buffers_(std::min(settings.receive_buffers, most_shared_buffers(device()))),
      eager_size_(
          std::min(settings.eager_size, device().max_message - uint32_t{sizeof(rdm::Header)})),
      credits_(std::min(settings.credits, most_credits(device()))),
      stride_(whole_lines(sizeof(rdm::Header) + eager_size_)),
      memory_((receive_buffers_ + kSendBuffers) * stride_) {
  register_buffers();
  prebuild_requests();
  send_buffers_.start(memory_.data() + receive_buffers_ * stride_, send_buffer_count_,
                      region_->lkey);
  if (shares_receives(device())) {
    open_shared_queues(channel);
  } else {
    chain_ = std::make_unique<CqChain>(device(), channel);
    plenty_left_ = INT64_MAX / 2;  // each connection brings its own room
  }
}

// Under a tight limit on locked memory, fewer buffers are better than no endpoint. No one peer may
// fill more than half of them.
void Rail::register_buffers() {
  const auto size = [this] { return (receive_buffers_ + send_buffer_count_) * stride_; };
  while (!(region_ = protection_.try_register(memory_.data(), size(), IBV_ACCESS_LOCAL_WRITE))) {
    if (errno != ENOMEM ||
        (send_buffer_count_ == kLeastSendBuffers && receive_buffers_ <= kLeastReceiveBuffers)) {
      region_ = protection_.register_memory(memory_.data(), size(), IBV_ACCESS_LOCAL_WRITE);
      break;
    }
    if (receive_buffers_ != 0)
      receive_buffers_ = std::max(receive_buffers_ / 2, kLeastReceiveBuffers);
    send_buffer_count_ = std::max(send_buffer_count_ / 2, kLeastSendBuffers);
    Log().info("locked memory is short: trying %zu bytes of buffers", size());
  }
  if (receive_buffers_ != 0)
    credits_ =
        std::clamp(static_cast<uint32_t>(receive_buffers_ / 2), rdm::kLeastCredits, credits_);
}

void Rail::request_events() const noexcept {
  if (cq_) ibv_req_notify_cq(cq(), 0);
  for (const CqChain::Cq* next = chain_ ? &chain_->first() : nullptr; next != nullptr;
       next = next->next()) {
    ibv_req_notify_cq(next->get(), 0);
  }
}

void Rail::open_shared_queues(ibv_comp_channel* channel) {
  const size_t entries =
      std::min<size_t>(std::max(kCqEntries, 2 * receive_buffers_), device().limits.max_cqe);
  const size_t requests = entries - receive_buffers_;
  const auto shared = static_cast<int64_t>(requests - std::min(kMostEarlyRequests, requests / 2));
  plenty_left_ = shared / 5;
  scarce_requests_ = shared - plenty_left_;
  cq_ = device().create_cq(entries, channel);
  srq_ = device().create_srq(protection_.pd.get(), receive_buffers_, 1);
  refused_.reserve(receive_buffers_);
  for (size_t i = 0; i < receive_buffers_; ++i) {
    recycle(reinterpret_cast<uintptr_t>(memory_.data() + i * stride_));
    repost_if_due();
  }
}

void Rail::prebuild_requests() noexcept {
  send_.request = {.sg_list = &send_.sge, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_recv_wr* following = nullptr;
  for (auto receive = receives_.rbegin(); receive != receives_.rend(); ++receive) {
    receive->request = {.next = following, .sg_list = &receive->sge, .num_sge = 1};
    receive->sge = {.length = uint32_t{sizeof(rdm::Header)} + eager_size_, .lkey = region_->lkey};
    following = &receive->request;
  }
}

// The queue has a place for every buffer, so only a failed device refuses.
void Rail::repost() noexcept {
  ibv_recv_wr* first = &std::exchange(recycled_, receives_.end())->request;
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_srq_recv(srq(), first, &refused);
  if (error == 0) return;
  for (; refused != nullptr; refused = refused->next) refused_.push_back(refused->wr_id);
  if (!std::exchange(warned_of_refusal_, true)) {
    Log().warn("ibv_post_srq_recv on %s: %s", device().name.c_str(), describe(from_errno(error)));
  }
}

void Rail::retry_refused() noexcept {
  for (size_t left = std::min(refused_.size(), kRepostBatch); left != 0; --left) {
    const uintptr_t buffer = refused_.back();
    refused_.pop_back();
    recycle(buffer);
  }
  if (recycled_ != receives_.end()) repost();
}

}  // namespace weft::verbs::channel
