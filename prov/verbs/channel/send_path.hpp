#pragma once

#include "prov/rdm/channel.hpp"
#include "prov/verbs/channel/packet_copies.hpp"
#include "prov/verbs/channel/rail.hpp"
#include "prov/verbs/send_queue.hpp"

namespace weft::verbs::channel {

// The send queue of one queue pair, with its share of the rail's requests and send buffers, and the
// packets that are not known to have arrived. A call that posts answers kAgain, with nothing of the
// caller's posted, if it lacks a request or a buffer.
//
// While either is scarce on the rail, a queue pair gets only a few. So peers that have stopped
// receiving, and keep what they have, leave enough for the others.
class SendPath {
 public:
  SendPath() = default;
  SendPath(const SendPath&) = delete;
  SendPath& operator=(const SendPath&) = delete;
  ~SendPath() { give_back_buffers(UINT64_MAX); }

  // These two are for the connection thread. The second returns how many packets went.
  void attach(Rail& rail, ibv_qp* qp, Scratch* scratch, size_t eager_size) noexcept;
  size_t send_early(rdm::Packets packets) noexcept;

  Rail& rail() const noexcept { return *rail_; }
  SendQueue& queue() noexcept { return queue_; }
  const SendQueue& queue() const noexcept { return queue_; }
  // Payloads below this size go inline.
  size_t inline_bound() const noexcept { return inline_bound_; }

  // As rdm::Link::inject(), in two forms. Both are only for when nothing is scarce, and the first
  // is unsignaled.
  [[gnu::always_inline]] bool can_inject_short(size_t size) const noexcept {
    return size <= kLongestShort && queue_.next_is_routine() &&
           copies_.has_room(sizeof(rdm::Header) + size);
  }
  [[gnu::always_inline]] bool inject_short(const void* payload, size_t size, uint64_t first_word,
                                           uint64_t tag, uint64_t data) noexcept {
    const uint64_t number = queue_.posted() + 1;
    std::byte* packet = copies_.add(sizeof(rdm::Header) + size, number);
    rdm::Header::write(packet, first_word, tag, data);
    copy_short(packet + sizeof(rdm::Header), payload, size);
    Rail& rail = *rail_;
    ibv_send_wr& request = rail.send_request(packet, sizeof(rdm::Header) + size);
    return rail.count_one_of_plenty() && queue_.post_routine(request, number);
  }
  // This must follow if inject_short() returns false.
  void undo_inject() noexcept;
  bool inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
              uint64_t data) noexcept;

  bool can_post(size_t requests = 1) const noexcept;
  // If it returns true, this many requests can be posted, and then a packet with this payload.
  bool reserve(size_t requests, size_t size) noexcept;
  void cancel_reservation() noexcept { reserved_ = false; }
  // Call only if can_post(), or after reserve().
  Status post(ibv_send_wr& request, unsigned flags) noexcept;
  Status send(const rdm::Packet& packet, std::optional<uint32_t> invalidate) noexcept;
  // Signaled RDMA of up to the eager size, through the rail's memory. The keys are the device's.
  // What a read brings is at `staged` until its request is retired.
  Status write_copy(const Segment& to, Iovs from) noexcept;
  Status read_copy(const Segment& from, std::byte*& staged) noexcept;

  // As those of rdm::Link.
  Status keep_alive(bool awaits) noexcept;
  Status drain() noexcept;
  rdm::Packets unconfirmed();
  bool has_flushed() noexcept;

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
    place_fault();
    queue_.abandon(Status::kCanceled, ended);
    release(before);
  }

 private:
  // What the connection thread has sent, as the first requests.
  struct Early {
    rdm::Packets packets;
    std::vector<std::byte> joined;
    Handle<ibv_mr> region;  // of `joined`, unless all can go inline
  };

  template <class Fn>
  Status counting_posts(Fn post) noexcept;
  // Gives `visit` the request's number and the bytes of each packet that may not have arrived.
  template <class Fn>
  void for_each_unconfirmed(Fn visit);
  void place_fault() noexcept;
  void stage_early(Early& early) const;
  bool can_take_buffer() noexcept;
  bool has_place_for(size_t size) noexcept;
  Status request_receipt() noexcept;
  Status wait_for_buffer() noexcept;
  Status post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept;
  Status post_copy(ibv_wr_opcode opcode, const Segment& remote, const std::byte* data,
                   SendBuffer* buffer) noexcept;
  void release(uint64_t retired_before) noexcept;
  void give_back_buffers(uint64_t confirmed) noexcept;

  Rail* rail_ = nullptr;
  SendQueue queue_;
  PacketCopies copies_;
  uint32_t inline_bound_ = 0;
  uint16_t buffers_held_ = 0;
  uint16_t buffers_unsignaled_ = 0;
  bool reserved_ = false;
  List<SendBuffer> buffers_;
  std::unique_ptr<Early> early_;
};

}  // namespace weft::verbs::channel
