#pragma once

#include "prov/rdm/channel.hpp"
#include "prov/verbs/channel/rail.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::channel {

using Packets = std::vector<std::vector<std::byte>>;

// The send queue of one queue pair, with its share of the rail's requests and send buffers. A call
// that posts answers kAgain, with nothing posted, if it lacks one of those.
class SendPath {
 public:
  static size_t depth_on(const Device& device) noexcept {
    return std::min({256, device.limits.max_qp_wr, device.limits.max_cqe / 2});
  }

  // These two are for the connection thread. The second returns how many packets went.
  void attach(Rail& rail, ibv_qp* qp, size_t eager_size) noexcept;
  size_t send_early(const Packets& packets) noexcept;

  Rail& rail() const noexcept { return *rail_; }
  SendQueue& queue() noexcept { return queue_; }
  const SendQueue& queue() const noexcept { return queue_; }
  size_t inject_bound() const noexcept { return in_place_bound_; }

  // The path of a small message: inline, and only while nothing is scarce.
  [[gnu::always_inline]] bool inject(uint64_t first_word, uint64_t tag, uint64_t data,
                                     const void* payload, size_t size) noexcept {
    if (!queue_.next_is_routine()) [[unlikely]] {
      return inject_signaled(first_word, tag, data, payload, size);
    }
    Rail& rail = *rail_;
    if (!rail.count_one_of_plenty()) return uncount_inject();
    rdm::Header::write(rail.inline_packet(), first_word, tag, data);
    return queue_.post_routine(rail.inline_request(make_iov(payload, size))) || uncount_inject();
  }

  bool can_post(size_t requests = 1) const noexcept {
    return queue_.room() >= requests && rail_->has_room(requests);
  }
  // Whether there is room for this many requests, and after them a packet with this payload.
  bool can_send(size_t size, size_t requests = 0) const noexcept {
    return can_post(requests + 1) && (size < inline_bound_ || can_take_buffer());
  }
  // Call only if can_post().
  Status post(ibv_send_wr& request, unsigned flags) noexcept;
  Status send(const rdm::Packet& packet, std::optional<uint32_t> invalidate) noexcept;
  // Signaled RDMA of up to the eager size, through the rail's memory. The keys are the device's.
  // What a read brings is at `staged` until its request is retired.
  Status write_copy(const Segment& to, Iovs from) noexcept;
  Status read_copy(const Segment& from, std::byte*& staged) noexcept;

  // As those of rdm::Link.
  Status keep_alive() noexcept;
  Status drain() noexcept;

  // These call `ended` for each operation that they end. The second is for after the queue pair has
  // been destroyed.
  template <class Fn>
  void retire(const ibv_wc& completion, Fn ended) {
    const uint64_t before = queue_.retired();
    queue_.retire(completion, ended);
    release(before);
  }
  template <class Fn>
  void abandon(Fn ended) {
    const uint64_t before = queue_.retired();
    queue_.abandon(Status::kCanceled, ended);
    release(before);
  }

 private:
  template <class Fn>
  Status counting_posts(Fn post) noexcept;
  bool inject_signaled(uint64_t first_word, uint64_t tag, uint64_t data, const void* payload,
                       size_t size) noexcept;
  [[gnu::cold, gnu::noinline]] bool uncount_inject() noexcept {
    rail_->count_retired(1);
    return false;
  }
  void stage_early(const Packets& packets);
  bool can_take_buffer() const noexcept;
  Status post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept;
  Status post_copy(ibv_wr_opcode opcode, const Segment& remote, SendBuffer* buffer) noexcept;
  void release(uint64_t retired_before) noexcept;

  Rail* rail_ = nullptr;
  SendQueue queue_;
  size_t inline_bound_ = 0;    // payloads below this size go inline
  size_t in_place_bound_ = 0;  // and so do those below this, if they are in one buffer
  uint32_t buffers_held_ = 0;
  uint32_t buffers_unsignaled_ = 0;
  List<SendBuffer> buffers_;
  std::vector<std::byte> early_bytes_;
  Handle<ibv_mr> early_region_;
};

}  // namespace weft::verbs::channel
