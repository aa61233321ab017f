#include "prov/verbs/channel/rail.hpp"

#include "core/job_report.hpp"
#include "core/log.hpp"

namespace weft::verbs::channel {
Rail::Rail(const ProtectionDomain& protection, const Settings& settings, ibv_comp_channel* channel)
    : protection_(protection),
      trusts_peers_(!settings.windows),
      windows_(protection.pd.get()),
      sizes_(device(), settings),
      stride_(sizes_.stride()),
      memory_(sizes_.buffer_bytes()) {
  open_queues(channel);
  register_buffers();
  prebuild_requests();
  send_buffers_.start(memory_.data() + sizes_.shared_buffers * stride_, sizes_.send_buffers,
                      region_->lkey);
  if (srq_) fill_shared_queue();
  log_slow_paths();
}

// Under a tight limit on locked memory, fewer buffers are better than no endpoint.
void Rail::register_buffers() {
  while (!(region_ = protection_.try_register(memory_.data(), sizes_.buffer_bytes(),
                                              IBV_ACCESS_LOCAL_WRITE))) {
    if (errno != ENOMEM || !sizes_.halve_buffers()) {
      region_ = protection_.register_memory(memory_.data(), sizes_.buffer_bytes(),
                                            IBV_ACCESS_LOCAL_WRITE);
      return;
    }
    sizes_.is_cramped = true;
  }
}

void Rail::log_slow_paths() const {
  const char* name = device().name.c_str();
  if (sizes_.is_cramped) {
    job_report::add_slow_path(
        "locked memory is short, so on %s a peer has %u credits and %u requests, "
        "and messages above %u bytes take a rendezvous: raise ulimit -l",
        name, sizes_.credits, sizes_.send_depth, sizes_.eager_size);
  }
  if (!srq_) {
    job_report::add_slow_path(
        "peers on %s cannot share receive buffers, so each pins %zu KiB: lower FI_WEFT_CREDITS to "
        "pin less",
        name, (sizes_.credits + rdm::kMostFreePackets) * stride_ >> 10);
  }
  if (device().iwarp) {
    job_report::add_slow_path(
        "%s is iWARP, so each fi_read without a descriptor registers its buffer: pass descriptors",
        name);
  }
}

void Rail::request_events() const noexcept {
  if (cq_) ibv_req_notify_cq(cq(), 0);
  for (const CqChain::Cq* next = chain_ ? &chain_->first() : nullptr; next != nullptr;
       next = next->next()) {
    ibv_req_notify_cq(next->get(), 0);
  }
}

void Rail::open_queues(ibv_comp_channel* channel) {
  protection_.cache().making_room([&] {
    if (sizes_.shared_buffers == 0) {
      chain_ = std::make_unique<CqChain>(device(), channel);
      plenty_left_ = INT64_MAX / 2;  // each connection brings its own room
      return;
    }
    if (!cq_) cq_ = device().create_cq(sizes_.cq_entries, channel);
    srq_ = device().create_srq(protection_.pd.get(), sizes_.shared_buffers, 1);
  });
}

void Rail::fill_shared_queue() {
  const size_t requests = sizes_.cq_entries - sizes_.shared_buffers;
  const auto shared = static_cast<int64_t>(requests - std::min(kMostEarlyRequests, requests / 2));
  plenty_left_ = shared / 5;
  scarce_requests_ = shared - plenty_left_;
  refused_.reserve(sizes_.shared_buffers);
  for (size_t i = 0; i < sizes_.shared_buffers; ++i) {
    recycle(reinterpret_cast<uintptr_t>(memory_.data() + i * stride_));
    repost_if_due();
  }
}

void Rail::prebuild_requests() noexcept {
  send_.request = {.sg_list = &send_.sge, .num_sge = 1, .opcode = IBV_WR_SEND};
  ibv_recv_wr* following = nullptr;
  for (auto receive = receives_.rbegin(); receive != receives_.rend(); ++receive) {
    receive->request = {.next = following, .sg_list = &receive->sge, .num_sge = 1};
    receive->sge = {.length = uint32_t{sizeof(rdm::Header)} + eager_size(), .lkey = region_->lkey};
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
