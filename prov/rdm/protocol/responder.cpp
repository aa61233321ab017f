#include "prov/rdm/protocol/responder.hpp"

namespace weft::rdm {

void Responder::on_packet(const Source& peer, const Header& header, Bytes payload) {
  const std::optional<Request> request = Request::parse(payload, flow_.limits().eager_size);
  if (!request) return flow_.reject("a malformed request");
  if (request->has_reply() && reply_count_ == kMostReplies)
    return flow_.reject("too many requests");
  if (target_.counts_writes && !written_keys_)
    written_keys_ = std::make_unique<SmallVector<uint64_t>>();
  Reply* reply = request->has_reply() ? &add_reply(request->reply_size()) : nullptr;
  const Result result = current_.result != Result::kDone
                            ? current_.result
                            : serve(header, *request, payload.data() + sizeof(Request),
                                    request->reads() ? reply->data() : nullptr);
  if (result != Result::kNotShared) current_.result = result;
  const bool wrote_segment = result == Result::kDone && request->writes() && request->size != 0 &&
                             request->size == request->target.length;
  if (wrote_segment && written_keys_ && written_keys_->count < kIovLimit)
    written_keys_->push(request->target.key);
  if (reply == nullptr) return;
  reply->result = result;
  reply->last = request->last != 0;
  if (reply->last) end_operation(peer, header, *request);
}

// A flush may wait for a port, and so is not under the gate's mutex.
auto Responder::serve(const Header& header, const Request& request, const std::byte* operands,
                      std::byte* fetched) -> Result {
  Gate* const gate = target_.gate;
  if (gate == nullptr) return carry_out(current_, request, operands, fetched, target_.means);
  std::unique_lock guard(gate->mutex());
  std::optional<hmem::Means> means = gate->admit(header.tag);
  if (means && request.target.length == 0) {
    guard.unlock();
    if (flush_devices(*means) != Status::kOk) return Result::kFailed;
    guard.lock();
    means = gate->admit(header.tag);
  }
  if (!means) return Result::kShutOut;
  const Result result = carry_out(current_, request, operands, fetched, *means);
  if (result == Result::kDone && request.last != 0 && (header.flags & Header::kHasData) != 0)
    gate->on_cq_data(header.tag, header.data);
  return result;
}

// The first request of a segment checks all of its range.
auto Responder::carry_out(Operation& operation, const Request& request, const std::byte* operands,
                          std::byte* fetched, hmem::Means means) -> Result {
  if (request.is_atomic() && !target_.serves_atomics) return Result::kRefused;
  if (request.target.length == 0) return Result::kDone;
  const uint64_t rights =
      (request.reads() ? FI_REMOTE_READ : 0) | (request.writes() ? FI_REMOTE_WRITE : 0);
  Result result = Result::kRefused;
  const auto apply = [&](std::byte* target, hmem::Region* device) {
    result = request.is_shared() ? Result::kNotShared : Result::kDone;
    if (device == nullptr)
      return request.is_shared() ? void() : request.apply_to(target, operands, fetched);
    const Status status = attempt([&] {
      if (!operation.on_device)
        operation.on_device = std::make_unique<DeviceTarget>(*target_.devices, means);
      if ((!request.is_shared() || flow_.limits().is_local) &&
          operation.on_device->apply(request, *device, target, operands, fetched))
        result = Result::kDone;
    });
    if (status != Status::kOk) result = Result::kFailed;
  };
  if (target_.regions.reach(request.target, rights, apply) == Status::kOk &&
      result == Result::kDone)
    operation.bytes += request.size;
  return result;
}

Status Responder::flush_devices(hmem::Means means) noexcept {
  if (target_.devices == nullptr) return Status::kOk;
  return attempt([&] { target_.devices->flush_targets(means); });
}

void Responder::on_write_notice(const Source& peer, const Header& notice) noexcept {
  reporter_.report_remote(peer, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, notice.tag,
                          notice.data, flush_devices(target_.means));
}

// What an earlier link brings has been given up by its sender.
void Responder::on_repeat(Bytes payload) {
  const uint64_t link = flow_.admitting_link();
  if (link != flow_.links_had()) return;
  const std::optional<Request> request = Request::parse(payload, flow_.limits().eager_size);
  if (!request || request->kind > Request::Kind::kRead || request->size != request->target.length ||
      target_.gate != nullptr)
    return flow_.reject("a malformed request");
  if (repeated_ && repeated_->link == link) return flow_.reject("too many requests");
  repeated_ = std::make_unique<Repeated>(
      Repeated{link, Result::kFailed, std::vector<std::byte>(request->reply_size())});
  Operation alone;
  repeated_->result = carry_out(alone, *request, payload.data() + sizeof(Request),
                                repeated_->fetched.data(), target_.means);
  if (repeated_->result != Result::kDone) repeated_->fetched.clear();
  flow_.schedule();
}

bool Responder::flush_repeated() noexcept {
  if (!repeated_) return true;
  const iovec fetched = make_iov(repeated_->fetched.data(), repeated_->fetched.size());
  const Header header{.op = Op::kRepeated, .data = static_cast<uint64_t>(repeated_->result)};
  if (repeated_->link != flow_.links_had() ||
      flow_.send_unnumbered({header, {&fetched, 1}, fetched.iov_len}))
    repeated_.reset();
  return !repeated_;
}

void Responder::end_operation(const Source& peer, const Header& header,
                              const Request& last) noexcept {
  const Operation ended = std::exchange(current_, {});
  const auto written = written_keys_ ? std::exchange(*written_keys_, {}) : SmallVector<uint64_t>();
  if (ended.result != Result::kDone || target_.gate != nullptr) return;
  if (target_.counts_writes) target_.regions.count_write(written);
  const uint64_t flags = (last.is_atomic() ? FI_ATOMIC : FI_RMA) |
                         (last.fetches() ? FI_REMOTE_READ : FI_REMOTE_WRITE) |
                         ((header.flags & Header::kHasData) != 0 ? FI_REMOTE_CQ_DATA : 0);
  reporter_.report_remote(peer, flags, ended.bytes, header.data);
}

bool Responder::flush() noexcept {
  for (; !idle(); drop_first_reply()) {
    Reply& reply = replies_.front();
    const iovec fetched{reply.data(), reply.result == Result::kDone ? reply.size : 0};
    const Header header{.op = Op::kReply,
                        .flags = reply.last ? uint8_t{Header::kLast} : uint8_t{0},
                        .data = static_cast<uint64_t>(reply.result)};
    if (!flow_.send({header, {&fetched, 1}, fetched.iov_len})) return false;
  }
  return true;
}

auto Responder::add_reply(uint32_t size) -> Reply& {
  auto* reply = new (target_.reply_blocks.allocate(sizeof(Reply) + size)) Reply;
  reply->size = size;
  replies_.push_back(*reply);
  ++reply_count_;
  flow_.schedule();
  return *reply;
}

void Responder::drop_first_reply() noexcept {
  Reply* reply = replies_.pop_front();
  --reply_count_;
  target_.reply_blocks.release(reply, sizeof(Reply) + reply->size);
}

}  // namespace weft::rdm
