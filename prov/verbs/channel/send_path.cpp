#include "prov/verbs/channel/send_path.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

// A peer that has stopped receiving must not hold all of the rail's send buffers.
constexpr uint32_t kMostBuffers = 32;
constexpr uint32_t kBuffersPerSignal = 16;

// The least payload that does not fit in a packet of this size.
size_t bound_for(size_t packet_size) noexcept {
  return packet_size < sizeof(rdm::Header) ? 0 : packet_size - sizeof(rdm::Header) + 1;
}

}  // namespace

void SendPath::attach(Rail& rail, ibv_qp* qp, size_t eager_size) noexcept {
  const Device& device = rail.device();
  rail_ = &rail;
  queue_.attach(device, qp, depth_on(device));
  inline_bound_ = bound_for(device.small_inline());
  in_place_bound_ = std::min(bound_for(device.max_inline), eager_size + 1);
}

// Packets that cannot go inline need memory that is registered, and that lasts.
void SendPath::stage_early(const Packets& packets) {
  bool all_inline = true;
  for (const std::vector<std::byte>& packet : packets) {
    all_inline = all_inline && packet.size() - sizeof(rdm::Header) < inline_bound_;
    early_bytes_.insert(early_bytes_.end(), packet.begin(), packet.end());
  }
  if (all_inline) return;
  early_region_ = rail_->protection().register_memory(early_bytes_.data(), early_bytes_.size(), 0);
}

// The rail's own request, buffers and counts belong to the endpoint's thread, so this uses none of
// them. It cannot know whether requests are scarce, and so always signals.
size_t SendPath::send_early(const Packets& packets) noexcept {
  if (attempt([&] { stage_early(packets); }) != Status::kOk) return 0;
  const unsigned flags = IBV_SEND_SIGNALED | (early_region_ ? 0 : IBV_SEND_INLINE);
  ibv_sge sge{.addr = reinterpret_cast<uintptr_t>(early_bytes_.data()),
              .lkey = early_region_ ? early_region_->lkey : 0};
  size_t sent = 0;
  for (; sent < packets.size() && !queue_.full(); ++sent) {
    sge.length = static_cast<uint32_t>(packets[sent].size());
    ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    if (queue_.post(request, flags) != Status::kOk) break;
    sge.addr += sge.length;
  }
  if (!early_region_) early_bytes_ = std::vector<std::byte>();
  return sent;
}

template <class Fn>
Status SendPath::counting_posts(Fn post) noexcept {
  const uint64_t before = queue_.posted();
  const Status status = post();
  rail_->count_posted(queue_.posted() - before);
  return status;
}

Status SendPath::post(ibv_send_wr& request, unsigned flags) noexcept {
  if (!rail_->has_plenty_of_room()) flags |= IBV_SEND_SIGNALED;
  return counting_posts([&] { return queue_.queue(request, flags); });
}

[[gnu::noinline]] bool SendPath::inject_signaled(uint64_t first_word, uint64_t tag, uint64_t data,
                                                 const void* payload, size_t size) noexcept {
  if (!can_post()) return false;
  rdm::Header::write(rail_->inline_packet(), first_word, tag, data);
  return post(rail_->inline_request(make_iov(payload, size)), IBV_SEND_INLINE) == Status::kOk;
}

Status SendPath::keep_alive() noexcept {
  return rail_->has_room() ? counting_posts([this] { return queue_.keep_alive(); }) : Status::kOk;
}

Status SendPath::drain() noexcept {
  const Status status =
      can_post() ? counting_posts([this] { return queue_.request_receipt(); }) : Status::kOk;
  return status != Status::kOk || queue_.all_arrived() ? status : Status::kAgain;
}

// While buffers are scarce, a queue pair waits for its signaled sends before it takes another.
bool SendPath::can_take_buffer() const noexcept {
  if (rail_->has_plenty_of_buffers()) return buffers_held_ < kMostBuffers;
  return rail_->has_buffer() && buffers_held_ <= buffers_unsignaled_;
}

Status SendPath::send(const rdm::Packet& packet, std::optional<uint32_t> invalidate) noexcept {
  const bool in_line = packet.size < (packet.payload.size() == 1 ? in_place_bound_ : inline_bound_);
  if (!can_post() || !(in_line || can_take_buffer())) return Status::kAgain;
  SendBuffer* buffer = in_line ? nullptr : &rail_->take_buffer();
  packet.header.write_to(in_line ? rail_->inline_packet() : buffer->data);
  ibv_send_wr& request = in_line ? rail_->inline_request(packet.payload, packet.size)
                                 : rail_->buffered_request(*buffer, packet.payload, packet.size);
  if (invalidate) {
    request.opcode = IBV_WR_SEND_WITH_INV;
    request.invalidate_rkey = *invalidate;
  }
  const bool signal = packet.completes != nullptr;
  const Status status = in_line ? post(request, IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0))
                                : post_buffer(request, *buffer, signal);
  request.opcode = IBV_WR_SEND;
  return status;
}

Status SendPath::post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept {
  signal = signal || ++buffers_unsignaled_ == kBuffersPerSignal || !rail_->has_plenty_of_buffers();
  if (signal) buffers_unsignaled_ = 0;
  const Status status = post(request, signal ? IBV_SEND_SIGNALED : 0);
  buffer.request = queue_.posted();
  buffers_.push_back(buffer);
  ++buffers_held_;
  return status;
}

Status SendPath::write_copy(const Segment& to, Iovs from) noexcept {
  const bool in_line = to.length <= rail_->device().small_inline();
  if (!can_post() || !(in_line || can_take_buffer())) return Status::kAgain;
  SendBuffer* buffer = in_line ? nullptr : &rail_->take_buffer();
  gather(in_line ? rail_->inline_packet() : buffer->data, from);
  return post_copy(IBV_WR_RDMA_WRITE, to, buffer);
}

Status SendPath::read_copy(const Segment& from, std::byte*& staged) noexcept {
  const bool empty = from.length == 0;
  if (!can_post() || !(empty || can_take_buffer())) return Status::kAgain;
  SendBuffer* buffer = empty ? nullptr : &rail_->take_buffer();
  staged = empty ? nullptr : buffer->data;
  return post_copy(IBV_WR_RDMA_READ, from, buffer);
}

// Without a buffer the request is inline, or has no data.
Status SendPath::post_copy(ibv_wr_opcode opcode, const Segment& remote,
                           SendBuffer* buffer) noexcept {
  ibv_sge sge{
      reinterpret_cast<uintptr_t>(buffer != nullptr ? buffer->data : rail_->inline_packet()),
      static_cast<uint32_t>(remote.length), rail_->local_key()};
  ibv_send_wr request{.sg_list = &sge, .num_sge = remote.length != 0 ? 1 : 0, .opcode = opcode};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  if (buffer != nullptr) return post_buffer(request, *buffer, true);
  return post(request, IBV_SEND_SIGNALED | (remote.length != 0 ? IBV_SEND_INLINE : 0));
}

void SendPath::release(uint64_t retired_before) noexcept {
  rail_->count_retired(queue_.retired() - retired_before);
  for (; !buffers_.empty() && buffers_.front().request <= queue_.retired(); --buffers_held_) {
    rail_->give_buffer(*buffers_.pop_front());
  }
}

}  // namespace weft::verbs::channel
