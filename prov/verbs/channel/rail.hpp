#pragma once

#include <vector>

#include "prov/rdm/wire.hpp"
#include "prov/verbs/chain.hpp"
#include "prov/verbs/channel/cq_chain.hpp"
#include "prov/verbs/memory/windows.hpp"
#include "prov/verbs/protection_domain.hpp"
#include "prov/verbs/settings.hpp"
#include "util/huge_mapping.hpp"

namespace weft::verbs::channel {

// Holds a packet that is too large to send inline, until the device has read it.
struct SendBuffer : ListHook<> {
  std::byte* data;
  uint64_t request;  // its number in the send queue
};

// What an endpoint has on one device, for all of its connections there: a CQ, a shared receive
// queue, and registered buffers. The connection thread uses only the const members.
//
// The shared queue is oversubscribed, which is safe only where a sender retries. On iWARP, and on a
// device with no such queue, each connection has OwnReceives, and a chain stands in for the CQ.
//
// Idle connections keep whatever their last, unsignaled sends hold. So that this never adds up to
// everything, every send is signaled while less than half of a resource is free.
class alignas(kCacheLine) Rail {
 public:
  // The CQ has room for this many beyond has_room(): those that the connection thread posts.
  static constexpr size_t kMostEarlyRequests = 1024;
  static constexpr uint32_t kSendSges = 2;
  static constexpr size_t kMostRecycled = 16;

  // Whether the device's limits leave room for the least that a Hello may state.
  static bool fits(const Device& device) noexcept;

  Rail(const ProtectionDomain& protection, const Settings& settings, ibv_comp_channel* channel);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;

  const ProtectionDomain& protection() const noexcept { return protection_; }
  const Device& device() const noexcept { return protection_.device; }
  // Either these two are null, or the chain is.
  ibv_cq* cq() const noexcept { return cq_.get(); }
  ibv_srq* srq() const noexcept { return srq_.get(); }
  CqChain* chain() const noexcept { return chain_.get(); }

  // Whether the user has chosen to leave cached send buffers readable, in place of windows.
  bool trusts_peers() const noexcept { return trusts_peers_; }
  WindowPool& windows() noexcept { return windows_; }

  void request_events() const noexcept;

  // The settings, as far as the device allows.
  uint32_t eager_size() const noexcept { return eager_size_; }
  uint32_t credits() const noexcept { return credits_; }
  uint32_t local_key() const noexcept { return region_->lkey; }  // of the send buffers
  size_t stride() const noexcept { return stride_; }             // from one buffer to the next

  // Every request that is not yet retired could fail, and then needs a place in the CQ.
  bool has_room(size_t requests = 1) const noexcept {
    return static_cast<int64_t>(requests) <= plenty_left_ + scarce_requests_;
  }
  bool has_plenty_of_room() const noexcept { return plenty_left_ > 0; }
  void count_posted(size_t count) noexcept { plenty_left_ -= static_cast<int64_t>(count); }
  void count_retired(size_t count) noexcept { plenty_left_ += static_cast<int64_t>(count); }
  // Counts a request, and returns whether there was plenty of room for it.
  bool count_one_of_plenty() noexcept { return --plenty_left_ >= 0; }

  bool has_buffer() const noexcept { return free_count_ != 0; }
  bool has_plenty_of_buffers() const noexcept { return 2 * free_count_ > send_buffer_count_; }
  SendBuffer& take_buffer() noexcept {
    --free_count_;
    return *free_.pop_front();
  }
  void give_buffer(SendBuffer& buffer) noexcept {
    ++free_count_;
    free_.push_front(buffer);
  }

  // Prebuilt requests, good until the next call, for a payload and the header that is already in
  // inline_packet() or the buffer. The driver takes all but the smallest inline ones in place.
  std::byte* inline_packet() noexcept { return inline_packet_.data(); }
  [[gnu::always_inline]] ibv_send_wr& inline_request(const iovec& payload) noexcept {
    if (payload.iov_len > kLargestJoined) {
      in_place_sges_[1].addr = reinterpret_cast<uintptr_t>(payload.iov_base);
      in_place_sges_[1].length = static_cast<uint32_t>(payload.iov_len);
      return in_place_;
    }
    inline_.sge.length = static_cast<uint32_t>(sizeof(rdm::Header) + payload.iov_len);
    copy_short(inline_packet() + sizeof(rdm::Header), payload.iov_base, payload.iov_len);
    return inline_.request;
  }
  ibv_send_wr& inline_request(Iovs payload, size_t size) noexcept {
    if (payload.size() == 1) return inline_request(payload[0]);
    inline_.sge.length = static_cast<uint32_t>(sizeof(rdm::Header) + size);
    gather(inline_packet() + sizeof(rdm::Header), payload);
    return inline_.request;
  }
  ibv_send_wr& buffered_request(const SendBuffer& buffer, Iovs payload, size_t size) noexcept {
    buffered_.sge.addr = reinterpret_cast<uintptr_t>(buffer.data);
    buffered_.sge.length = static_cast<uint32_t>(sizeof(rdm::Header) + size);
    gather(buffer.data + sizeof(rdm::Header), payload);
    return buffered_.request;
  }
  Chain& post_chain() noexcept { return post_chain_; }

  // A receive's wr_id is its buffer.
  static Bytes packet_of(const ibv_wc& completion) noexcept {
    return {reinterpret_cast<const std::byte*>(completion.wr_id), completion.byte_len};
  }
  // Marks the buffer for the next repost, so its packet can be read until then. At most
  // kMostRecycled buffers may be recycled between two calls of repost_if_due().
  void recycle(const ibv_wc& completion) noexcept { recycle(completion.wr_id); }
  void repost_if_due() noexcept {
    if (recycled_ <= receives_.end() - kRepostBatch) [[unlikely]] {
      repost();
    }
  }
  // For an idle moment, when posting a part of a batch delays no message.
  void repost_early() noexcept {
    if (recycled_ <= receives_.end() - kRepostBatch / 2) repost();
    if (!refused_.empty()) [[unlikely]] {
      retry_refused();
    }
  }

 private:
  static constexpr size_t kSendBuffers = 128;
  static constexpr size_t kRepostBatch = 32;
  static constexpr size_t kLargestJoined = 32;

  template <class Request>
  struct Prebuilt {
    Request request;
    ibv_sge sge;
  };

  void recycle(uintptr_t buffer) noexcept {
    Prebuilt<ibv_recv_wr>* next = --recycled_;
    next->request.wr_id = next->sge.addr = buffer;
  }
  void repost() noexcept;
  void retry_refused() noexcept;
  void register_buffers();
  void prebuild_requests() noexcept;
  void open_shared_queues(ibv_comp_channel* channel);

  int64_t plenty_left_ = 0;      // requests that can be posted before room is scarce
  int64_t scarce_requests_ = 0;  // and how many more fit then
  Prebuilt<ibv_send_wr> inline_{};
  alignas(rdm::Header) std::array<std::byte, Device::kSmallInline> inline_packet_{};
  ibv_send_wr in_place_{};
  std::array<ibv_sge, kSendSges> in_place_sges_{};
  Prebuilt<ibv_send_wr> buffered_{};
  // A chain of requests that is filled from its end. `recycled_` is the start of what is filled.
  std::array<Prebuilt<ibv_recv_wr>, kRepostBatch + kMostRecycled> receives_{};
  Prebuilt<ibv_recv_wr>* recycled_ = receives_.end();
  std::vector<uintptr_t> refused_;  // receive buffers; it has room for all
  bool warned_of_refusal_ = false;
  size_t free_count_ = 0;
  List<SendBuffer> free_;
  std::array<SendBuffer, kSendBuffers> send_buffers_{};
  Chain post_chain_;

  const ProtectionDomain& protection_;
  bool trusts_peers_;
  WindowPool windows_;
  size_t receive_buffers_;
  size_t send_buffer_count_ = kSendBuffers;
  uint32_t eager_size_;
  uint32_t credits_;
  size_t stride_;
  HugeMapping memory_;
  Handle<ibv_mr> region_;
  Handle<ibv_cq> cq_;
  Handle<ibv_srq> srq_;
  std::unique_ptr<CqChain> chain_;
};

using Rails = std::vector<std::unique_ptr<Rail>>;

}  // namespace weft::verbs::channel
