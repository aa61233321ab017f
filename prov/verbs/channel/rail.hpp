#pragma once

#include <atomic>
#include <vector>

#include "prov/rdm/wire.hpp"
#include "prov/verbs/chain.hpp"
#include "prov/verbs/channel/cq_chain.hpp"
#include "prov/verbs/channel/send_buffers.hpp"
#include "prov/verbs/channel/sizes.hpp"
#include "prov/verbs/memory/windows.hpp"
#include "prov/verbs/protection_domain.hpp"
#include "prov/verbs/settings.hpp"
#include "util/block_cache.hpp"
#include "util/huge_mapping.hpp"
#include "util/id_map.hpp"

namespace weft::verbs::channel {

class QueuePair;

// What an endpoint has on one port, for all of its connections there: a CQ, a shared receive
// queue, and registered buffers. The connection thread uses only the const members.
//
// The shared queue is oversubscribed, which is safe only where a sender retries. On iWARP, and on a
// device with no such queue, each connection has OwnReceives, and a chain stands in for the CQ.
//
// Idle connections keep whatever their last, unsignaled sends hold. So that this never adds up to
// everything, every send is signaled while a resource is scarce.
class alignas(kCacheLine) Rail {
 public:
  // The CQ has room for this many beyond has_room(): those that the connection thread posts.
  static constexpr size_t kMostEarlyRequests = 1024;
  // What a queue pair may have outstanding while room is scarce.
  static constexpr size_t kAssuredRequests = 8;
  static constexpr size_t kMostRecycled = 16;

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

  const Sizes& sizes() const noexcept { return sizes_; }
  uint32_t eager_size() const noexcept { return sizes_.eager_size; }
  uint32_t credits() const noexcept { return sizes_.credits; }
  size_t stride() const noexcept { return stride_; }  // from one buffer to the next

  // Every request that is not yet retired could fail, and then needs a place in the CQ.
  bool has_room(size_t requests = 1) const noexcept {
    return static_cast<int64_t>(requests) <= plenty_left_ + scarce_requests_;
  }
  bool has_plenty_of_room() const noexcept { return plenty_left_ > 0; }
  void count_posted(size_t count) noexcept { plenty_left_ -= static_cast<int64_t>(count); }
  void count_retired(size_t count) noexcept { plenty_left_ += static_cast<int64_t>(count); }
  // Counts a request, and returns whether there was plenty of room for it.
  bool count_one_of_plenty() noexcept { return --plenty_left_ >= 0; }

  // By queue pair number, those whose completions are reported.
  IdMap<QueuePair>& links() noexcept { return links_; }
  // For `weft stat`. Any thread may read them.
  void count_links(int change) noexcept { link_count_ += change; }
  uint32_t link_count() const noexcept { return link_count_; }
  void count_bytes(uint64_t more, bool inward) noexcept {
    bytes_[inward ? 1 : 0].store(bytes(inward) + more, std::memory_order_relaxed);
  }
  uint64_t bytes(bool inward) const noexcept {
    return bytes_[inward ? 1 : 0].load(std::memory_order_relaxed);
  }

  SendBuffers& send_buffers() noexcept { return send_buffers_; }
  // For the copies of inline packets.
  BlockCache& blocks() noexcept { return blocks_; }

  // A prebuilt request, good until the next call. It has one element, as some drivers garble
  // inline data that has more.
  [[gnu::always_inline]] ibv_send_wr& send_request(const std::byte* packet, size_t size) noexcept {
    send_.sge.addr = reinterpret_cast<uintptr_t>(packet);
    send_.sge.length = static_cast<uint32_t>(size);
    return send_.request;
  }
  size_t last_send_size() const noexcept { return send_.sge.length; }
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
  static constexpr size_t kRepostBatch = 32;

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
  void open_queues(ibv_comp_channel* channel);
  void fill_shared_queue();
  void log_slow_paths() const;

  int64_t plenty_left_ = 0;      // requests that can be posted before room is scarce
  int64_t scarce_requests_ = 0;  // and how many more fit then
  Prebuilt<ibv_send_wr> send_{};
  // A chain of requests that is filled from its end. `recycled_` is the start of what is filled.
  std::array<Prebuilt<ibv_recv_wr>, kRepostBatch + kMostRecycled> receives_{};
  Prebuilt<ibv_recv_wr>* recycled_ = receives_.end();
  IdMap<QueuePair> links_;
  std::atomic<uint32_t> link_count_{0};
  std::array<std::atomic<uint64_t>, 2> bytes_{};
  std::vector<uintptr_t> refused_;  // receive buffers; it has room for all
  bool warned_of_refusal_ = false;
  Chain post_chain_;

  const ProtectionDomain& protection_;
  bool trusts_peers_;
  WindowPool windows_;
  Sizes sizes_;
  size_t stride_;
  HugeMapping memory_;
  Handle<ibv_mr> region_;
  SendBuffers send_buffers_{protection_, stride_};
  BlockCache blocks_{32 << 10};
  Handle<ibv_cq> cq_;
  Handle<ibv_srq> srq_;
  std::unique_ptr<CqChain> chain_;
};

}  // namespace weft::verbs::channel
