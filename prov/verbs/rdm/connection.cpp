#include "prov/verbs/rdm/connection.hpp"

#include "core/log.hpp"

namespace weft::verbs::rdm {
namespace {

// A peer that has stopped receiving must not hold all of the rail's send buffers.
constexpr uint32_t kMostBuffers = 32;
constexpr uint32_t kBuffersPerSignal = 16;

// The least payload that does not fit in a packet of this size.
size_t bound_for(size_t packet_size) noexcept {
  return packet_size < sizeof(Header) ? 0 : packet_size - sizeof(Header) + 1;
}

}  // namespace

void Connection::prepare(Rail& rail, ibv_qp* qp, const Hello& theirs) noexcept {
  const Device& device = rail.device();
  rail_ = &rail;
  qp_number_ = qp->qp_num;
  sends_.attach(device, qp, depth_on(device));
  eager_size_ = std::min(rail.eager_size(), theirs.eager_size);
  inline_bound_ = bound_for(device.small_inline());
  in_place_bound_ = std::min<size_t>(bound_for(device.max_inline), eager_size_ + 1);
  credits_ = their_window_ = theirs.credits;
  half_window_ = rail.credits() / 2;
  key_shift_ = theirs.key_half != 0 ? 32 : 0;
  peer_serves_rma_ = theirs.serves_rma != 0;
}

// Packets that cannot go inline need memory that is registered, and that lasts.
void Connection::stage_early(const Packets& packets) {
  bool all_inline = true;
  for (const std::vector<std::byte>& packet : packets) {
    all_inline = all_inline && packet.size() - sizeof(Header) < inline_bound_;
    early_bytes_.insert(early_bytes_.end(), packet.begin(), packet.end());
  }
  if (all_inline) return;
  early_region_ = rail_->protection().register_memory(early_bytes_.data(), early_bytes_.size(), 0);
}

// The rail's own request, buffers and counts belong to the endpoint's thread, so this uses none of
// them. It cannot know whether requests are scarce, and so always signals.
size_t Connection::send_early(const Packets& packets) noexcept {
  if (attempt([&] { stage_early(packets); }) != Status::kOk) return 0;
  const unsigned flags = IBV_SEND_SIGNALED | (early_region_ ? 0 : IBV_SEND_INLINE);
  ibv_sge sge{.addr = reinterpret_cast<uintptr_t>(early_bytes_.data()),
              .lkey = early_region_ ? early_region_->lkey : 0};
  size_t sent = 0;
  for (; sent < packets.size() && credits_ > kReservedCredits && !sends_.full(); ++sent) {
    sge.length = static_cast<uint32_t>(packets[sent].size());
    ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    if (sends_.post(request, flags) != Status::kOk) break;
    sge.addr += sge.length;
    --credits_;
  }
  if (!early_region_) early_bytes_ = std::vector<std::byte>();
  return sent;
}

template <class Fn>
Status Connection::counting_posts(Fn post) noexcept {
  const uint64_t before = sends_.posted();
  const Status status = post();
  rail_->count_posted(sends_.posted() - before);
  return status;
}

Status Connection::post(ibv_send_wr& request, unsigned flags) noexcept {
  if (!rail_->has_plenty_of_room()) flags |= IBV_SEND_SIGNALED;
  return counting_posts([&] { return sends_.queue(request, flags); });
}

Status Connection::request_receipt() noexcept {
  return can_post() ? counting_posts([this] { return sends_.request_receipt(); }) : Status::kOk;
}

Status Connection::keep_alive() noexcept {
  if (failed() || !rail_->has_room()) return Status::kOk;
  return counting_posts([this] { return sends_.keep_alive(); });
}

bool Connection::withhold_credit() noexcept {
  if (withheld_ == rail_->credits() - kReservedCredits) return false;
  --owed_;
  half_window_ = (rail_->credits() - ++withheld_) / 2;
  return true;
}

void Connection::restore_credits() noexcept {
  owed_ += std::exchange(withheld_, 0);
  half_window_ = rail_->credits() / 2;
}

// An arrival raises what we owe, which only a post lowers.
bool Connection::take_activity() noexcept {
  const uint64_t now = sends_.posted() << 16 | owed_;
  return std::exchange(activity_, now) != now;
}

Status Connection::say_farewell() noexcept {
  const Status status = send({.op = Op::kFarewell}, {}, 0, true);
  parting = Parting::kSaid;
  farewell_ = sends_.posted();
  return status;
}

bool Connection::is_receiving() noexcept {
  const auto receives = [](const Context& context) { return (context.flags & FI_RECV) != 0; };
  return !pulls.empty() || !answers.empty() || !wanting.empty() || !filling.empty() ||
         sends_.awaited().find(receives) != nullptr;
}

void Connection::destroy_windows() noexcept {
  for (List<Context>* sends : {&unanswered_, &revoking, &sends_.awaited()}) {
    for (const Context& send : *sends) {
      if (Exposure* exposure = Exposure::of(send)) exposure->windows = {};
    }
  }
}

bool Connection::can_send(Op op, size_t size) const noexcept {
  const bool answers =
      op != Op::kEager && op != Op::kOffer && op != Op::kWritten && op != Op::kRequest;
  const bool credited = op == Op::kCredit || credits_ > (answers ? 0 : kReservedCredits);
  return credited && can_post() && (size < inline_bound_ || can_take_buffer());
}

// While buffers are scarce, a connection waits for its signaled sends before it takes another.
bool Connection::can_take_buffer() const noexcept {
  if (rail_->has_plenty_of_buffers()) return buffers_held_ < kMostBuffers;
  return rail_->has_buffer() && buffers_held_ <= buffers_unsignaled_;
}

Status Connection::send(const Header& header, Iovs payload, size_t size, bool signal,
                        std::optional<uint32_t> invalidate) noexcept {
  const bool in_line = size < (payload.size() == 1 ? in_place_bound_ : inline_bound_);
  SendBuffer* buffer = in_line ? nullptr : &rail_->take_buffer();
  put_header(in_line ? rail_->inline_packet() : buffer->data, header);
  credits_ -= header.op != Op::kCredit ? 1 : 0;
  ibv_send_wr& request = in_line ? rail_->inline_request(payload, size)
                                 : rail_->buffered_request(*buffer, payload, size);
  if (invalidate) {
    request.opcode = IBV_WR_SEND_WITH_INV;
    request.invalidate_rkey = *invalidate;
  }
  const Status status = buffer != nullptr
                            ? post_buffer(request, *buffer, signal)
                            : post(request, IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0));
  request.opcode = IBV_WR_SEND;
  return status;
}

Status Connection::post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept {
  signal = signal || ++buffers_unsignaled_ == kBuffersPerSignal || !rail_->has_plenty_of_buffers();
  if (signal) buffers_unsignaled_ = 0;
  const Status status = post(request, signal ? IBV_SEND_SIGNALED : 0);
  buffer.request = sends_.posted();
  buffers_.push_back(buffer);
  ++buffers_held_;
  return status;
}

bool Connection::can_copy(size_t size, bool read) const noexcept {
  return can_post() && (size <= (read ? 0 : rail_->device().small_inline()) || can_take_buffer());
}

Status Connection::write_copy(const Segment& to, Iovs from) noexcept {
  SendBuffer* buffer =
      to.length <= rail_->device().small_inline() ? nullptr : &rail_->take_buffer();
  gather(buffer != nullptr ? buffer->data : rail_->inline_packet(), from);
  return post_copy(IBV_WR_RDMA_WRITE, to, buffer);
}

Status Connection::read_copy(const Segment& from, std::byte*& staged) noexcept {
  SendBuffer* buffer = from.length == 0 ? nullptr : &rail_->take_buffer();
  staged = buffer != nullptr ? buffer->data : nullptr;
  return post_copy(IBV_WR_RDMA_READ, from, buffer);
}

// Without a buffer it is inline, or empty.
Status Connection::post_copy(ibv_wr_opcode opcode, const Segment& remote,
                             SendBuffer* buffer) noexcept {
  ibv_sge sge{
      reinterpret_cast<uintptr_t>(buffer != nullptr ? buffer->data : rail_->inline_packet()),
      static_cast<uint32_t>(remote.length), rail_->local_key()};
  ibv_send_wr request{.sg_list = &sge, .num_sge = remote.length != 0 ? 1 : 0, .opcode = opcode};
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  if (buffer != nullptr) return post_buffer(request, *buffer, true);
  return post(request, IBV_SEND_SIGNALED | (remote.length != 0 ? IBV_SEND_INLINE : 0));
}

Status Connection::post_receipt() noexcept { return post_copy(IBV_WR_RDMA_READ, {}, nullptr); }

void Connection::release(uint64_t retired_before) noexcept {
  rail_->count_retired(sends_.retired() - retired_before);
  for (; !buffers_.empty() && buffers_.front().request <= sends_.retired(); --buffers_held_) {
    rail_->give_buffer(*buffers_.pop_front());
  }
}

void Connection::expect_answer(Context& send) {
  do {
    send.id = ++last_id_;
  } while (unanswered_by_id_.find(send.id) != nullptr);
  unanswered_by_id_.insert(send.id, send);
  unanswered_.push_back(send);
}

Context* Connection::take_answered(uint32_t id) noexcept {
  Context* send = unanswered_by_id_.find(id);
  if (send == nullptr) return nullptr;
  unanswered_by_id_.erase(id);
  unanswered_.remove(*send);
  return send;
}

}  // namespace weft::verbs::rdm
