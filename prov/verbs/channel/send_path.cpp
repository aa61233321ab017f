#include "prov/verbs/channel/send_path.hpp"

#include <map>

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

// What a queue pair may hold at most, and what it may hold while the rail's are scarce.
constexpr uint32_t kMostBuffers = 64;
constexpr uint32_t kAssuredBuffers = 4;
constexpr uint32_t kBuffersPerSignal = 16;
// On iWARP only a read shows that packets have arrived.
constexpr uint32_t kRequestsPerReceipt = 32;

}  // namespace

void SendPath::attach(Rail& rail, ibv_qp* qp, Scratch* scratch, size_t eager_size) noexcept {
  const Device& device = rail.device();
  rail_ = &rail;
  queue_.attach(device, qp, rail.sizes().send_depth, scratch);
  copies_.use(rail.blocks());
  if (device.max_inline < sizeof(rdm::Header)) return;
  inline_bound_ =
      static_cast<uint32_t>(std::min(device.max_inline - sizeof(rdm::Header), eager_size) + 1);
}

void SendPath::stage_early(Early& early) const {
  bool all_inline = true;
  for (const std::vector<std::byte>& packet : early.packets) {
    all_inline = all_inline && packet.size() - sizeof(rdm::Header) < inline_bound_;
    early.joined.insert(early.joined.end(), packet.begin(), packet.end());
  }
  if (all_inline) return;
  early.region = rail_->protection().register_memory(early.joined.data(), early.joined.size(), 0);
}

// The rail's own request, buffers and counts belong to the endpoint's thread, so this uses none of
// them. It cannot know whether requests are scarce, and so always signals.
size_t SendPath::send_early(rdm::Packets packets) noexcept {
  if (packets.empty()) return 0;
  const Status staged = attempt([&] {
    auto early = std::make_unique<Early>(Early{std::move(packets)});
    stage_early(*early);
    early_ = std::move(early);
  });
  if (staged != Status::kOk) return 0;
  const unsigned flags = IBV_SEND_SIGNALED | (early_->region ? 0 : IBV_SEND_INLINE);
  ibv_sge sge{.addr = reinterpret_cast<uintptr_t>(early_->joined.data()),
              .lkey = early_->region ? early_->region->lkey : 0};
  size_t sent = 0;
  for (; sent < early_->packets.size() && !queue_.full(); ++sent) {
    sge.length = static_cast<uint32_t>(early_->packets[sent].size());
    ibv_send_wr request{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    if (queue_.post(request, flags) != Status::kOk) break;
    sge.addr += sge.length;
  }
  early_->packets.resize(sent);
  return sent;
}

template <class Fn>
Status SendPath::counting_posts(Fn post) noexcept {
  const uint64_t before = queue_.posted();
  const Status status = post();
  rail_->count_posted(queue_.posted() - before);
  return status;
}

// One that has only unsignaled requests must be able to post, or it would never get them back.
bool SendPath::can_post(size_t requests) const noexcept {
  return queue_.room() >= static_cast<int64_t>(requests) && rail_->has_room(requests) &&
         (rail_->has_plenty_of_room() || !queue_.expects_completion() ||
          queue_.outstanding() + requests <= Rail::kAssuredRequests);
}

Status SendPath::post(ibv_send_wr& request, unsigned flags) noexcept {
  if (!rail_->has_plenty_of_room()) flags |= IBV_SEND_SIGNALED;
  return counting_posts([&] { return queue_.queue(request, flags); });
}

bool SendPath::inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                      uint64_t data) noexcept {
  const size_t packet_size = sizeof(rdm::Header) + size;
  if (queue_.needs_receipt_after(kRequestsPerReceipt) || queue_.full() ||
      !rail_->has_plenty_of_room() || !copies_.make_room(packet_size, queue_.posted())) {
    return false;
  }
  std::byte* packet = copies_.add(packet_size, queue_.posted() + 1);
  rdm::Header::write(packet, first_word, tag, data);
  copy_bytes(packet + sizeof(rdm::Header), payload, size);
  rail_->count_posted(1);
  if (queue_.post(rail_->send_request(packet, packet_size), IBV_SEND_INLINE) == Status::kOk)
    return true;
  undo_inject();
  return false;
}

void SendPath::undo_inject() noexcept {
  copies_.remove_last(rail_->last_send_size());
  rail_->count_retired(1);
}

Status SendPath::request_receipt() noexcept {
  return counting_posts([this] { return queue_.request_receipt(); });
}

Status SendPath::keep_alive(bool awaits) noexcept {
  if (!awaits && queue_.confirmed() == queue_.posted()) return Status::kOk;
  const Status status =
      rail_->has_room() ? counting_posts([this] { return queue_.keep_alive(); }) : Status::kOk;
  return status != Status::kOk ? status : Status::kAgain;
}

Status SendPath::drain() noexcept {
  if (queue_.confirmed() == queue_.posted()) return Status::kOk;
  const Status status = can_post() ? request_receipt() : Status::kOk;
  return status != Status::kOk ? status : Status::kAgain;
}

bool SendPath::has_flushed() noexcept {
  if (queue_.has_failed()) return true;
  if (queue_.expects_completion() || queue_.full() || !rail_->has_room()) return false;
  return counting_posts([this] { return queue_.post_empty(); }) != Status::kOk;
}

template <class Fn>
void SendPath::for_each_unconfirmed(Fn visit) {
  const uint64_t confirmed = queue_.confirmed();
  for (uint64_t i = confirmed; early_ && i < early_->packets.size(); ++i)
    visit(i + 1, early_->packets[i]);
  copies_.for_each_after(confirmed, visit);
  for (const SendBuffer& buffer : buffers_) {
    if (buffer.packet_size != 0) visit(buffer.request, {buffer.data, buffer.packet_size});
  }
}

// Some drivers give a bad key's error to the oldest request that has had no completion. A packet
// has no key, so the fault is that of the first request after those.
void SendPath::place_fault() noexcept {
  SendQueue::Fault& fault = queue_.fault();
  if (fault.status != Status::kNoAccess) return;
  uint64_t& request = fault.request;
  for (uint64_t before = 0; std::exchange(before, request) != request;)
    for_each_unconfirmed(
        [&](uint64_t packet, Bytes /*bytes*/) { request += packet == request ? 1 : 0; });
}

rdm::Packets SendPath::unconfirmed() {
  std::map<uint64_t, Bytes> by_request;
  for_each_unconfirmed([&](uint64_t request, Bytes packet) { by_request[request] = packet; });
  rdm::Packets packets;
  for (const auto& [request, packet] : by_request)
    packets.emplace_back(packet.begin(), packet.end());
  return packets;
}

bool SendPath::can_take_buffer() noexcept {
  SendBuffers& all = rail_->send_buffers();
  return all.has_plenty() ? buffers_held_ < kMostBuffers
                          : buffers_held_ < kAssuredBuffers && all.has_any();
}

bool SendPath::has_place_for(size_t size) noexcept {
  return size < inline_bound_ ? copies_.make_room(sizeof(rdm::Header) + size, queue_.posted())
                              : can_take_buffer();
}

// Its own buffers come back only with a completion that shows their arrival.
Status SendPath::wait_for_buffer() noexcept {
  const bool must_ask = buffers_held_ != 0 && !queue_.expects_confirmation() && can_post();
  const Status status = must_ask ? request_receipt() : Status::kOk;
  return status != Status::kOk ? status : Status::kAgain;
}

bool SendPath::reserve(size_t requests, size_t size) noexcept {
  if (!can_post(requests + 1)) return false;
  reserved_ = has_place_for(size);
  if (!reserved_) static_cast<void>(wait_for_buffer());
  return reserved_;
}

Status SendPath::send(const rdm::Packet& packet, std::optional<uint32_t> invalidate) noexcept {
  if (!std::exchange(reserved_, false)) {
    if (queue_.needs_receipt_after(kRequestsPerReceipt) && can_post(2)) {
      if (const Status status = request_receipt(); status != Status::kOk) return status;
    }
    if (!can_post()) return Status::kAgain;
    if (!has_place_for(packet.size)) return wait_for_buffer();
  }
  const size_t size = sizeof(rdm::Header) + packet.size;
  SendBuffer* buffer = packet.size < inline_bound_ ? nullptr : &rail_->send_buffers().take();
  std::byte* bytes = buffer != nullptr ? buffer->data : copies_.add(size, queue_.posted() + 1);
  packet.header.write_to(bytes);
  gather(bytes + sizeof(rdm::Header), packet.payload);
  ibv_send_wr& request = rail_->send_request(bytes, size);
  if (invalidate) {
    request.opcode = IBV_WR_SEND_WITH_INV;
    request.invalidate_rkey = *invalidate;
  }
  const bool signal = packet.completes != nullptr;
  const Status status = buffer != nullptr
                            ? post_buffer(request, *buffer, signal)
                            : post(request, IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0));
  request.opcode = IBV_WR_SEND;
  if (buffer != nullptr && status == Status::kOk) buffer->packet_size = static_cast<uint32_t>(size);
  if (buffer == nullptr && status != Status::kOk) copies_.remove_last(size);
  return status;
}

Status SendPath::post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept {
  signal =
      signal || ++buffers_unsignaled_ == kBuffersPerSignal || !rail_->send_buffers().has_plenty();
  if (signal) buffers_unsignaled_ = 0;
  request.sg_list->lkey = buffer.key;
  const Status status = post(request, signal ? IBV_SEND_SIGNALED : 0);
  buffer.request = queue_.posted();
  buffer.packet_size = 0;
  buffers_.push_back(buffer);
  ++buffers_held_;
  return status;
}

Status SendPath::write_copy(const Segment& to, Iovs from) noexcept {
  const bool in_line = to.length <= rail_->device().max_inline;
  if (!can_post()) return Status::kAgain;
  if (!in_line && !can_take_buffer()) return wait_for_buffer();
  SendBuffer* buffer = in_line ? nullptr : &rail_->send_buffers().take();
  std::array<std::byte, Device::kMostInline> small;
  std::byte* data = in_line ? small.data() : buffer->data;
  gather(data, from);
  return post_copy(IBV_WR_RDMA_WRITE, to, data, buffer);
}

Status SendPath::read_copy(const Segment& from, std::byte*& staged) noexcept {
  const bool empty = from.length == 0;
  if (!can_post() || !queue_.can_read()) return Status::kAgain;
  if (!empty && !can_take_buffer()) return wait_for_buffer();
  SendBuffer* buffer = empty ? nullptr : &rail_->send_buffers().take();
  staged = empty ? nullptr : buffer->data;
  return post_copy(IBV_WR_RDMA_READ, from, staged, buffer);
}

// Without a buffer the request is inline, or has no data.
Status SendPath::post_copy(ibv_wr_opcode opcode, const Segment& remote, const std::byte* data,
                           SendBuffer* buffer) noexcept {
  ibv_sge sge{reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(remote.length)};
  ibv_send_wr request{.sg_list = &sge, .num_sge = remote.length != 0 ? 1 : 0, .opcode = opcode};
  rail_->count_bytes(remote.length, opcode == IBV_WR_RDMA_READ);
  request.wr.rdma = {remote.address, static_cast<uint32_t>(remote.key)};
  if (buffer != nullptr) return post_buffer(request, *buffer, true);
  return post(request, IBV_SEND_SIGNALED | (remote.length != 0 ? IBV_SEND_INLINE : 0));
}

void SendPath::release(uint64_t retired_before) noexcept {
  rail_->count_retired(queue_.retired() - retired_before);
  const uint64_t confirmed = queue_.confirmed();
  give_back_buffers(confirmed);
  confirmed == queue_.posted() ? copies_.clear() : copies_.release(confirmed);
  if (early_ && early_->packets.size() <= confirmed) early_.reset();
}

void SendPath::give_back_buffers(uint64_t confirmed) noexcept {
  for (; !buffers_.empty() && buffers_.front().request <= confirmed; --buffers_held_)
    rail_->send_buffers().give(*buffers_.pop_front());
}

}  // namespace weft::verbs::channel
