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
                            : carry_out(*request, payload.data() + sizeof(Request),
                                        request->reads() ? reply->data() : nullptr);
  if (result != Result::kNotShared) current_.result = result;
  if (reply == nullptr) return;
  reply->result = result;
  reply->last = request->last != 0;
  if (reply->last) end_operation(peer, header, *request);
}

// The first request of a segment checks all of its range.
auto Responder::carry_out(const Request& request, const std::byte* operands, std::byte* fetched)
    -> Result {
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
      if (!current_.on_device)
        current_.on_device = std::make_unique<DeviceTarget>(*target_.devices, target_.means);
      if ((!request.is_shared() || flow_.limits().is_local) &&
          current_.on_device->apply(request, *device, target, operands, fetched))
        result = Result::kDone;
    });
    if (status != Status::kOk) result = Result::kFailed;
  };
  if (target_.regions.reach(request.target, rights, apply) != Status::kOk ||
      result != Result::kDone)
    return result;
  current_.bytes += request.size;
  const bool wrote_segment = request.writes() && request.size == request.target.length;
  if (wrote_segment && written_keys_ && written_keys_->count < kIovLimit)
    written_keys_->push(request.target.key);
  return result;
}

void Responder::make_writes_visible() noexcept {
  if (target_.devices != nullptr)
    static_cast<void>(attempt([this] { target_.devices->flush_targets(target_.means); }));
}

void Responder::end_operation(const Source& peer, const Header& header,
                              const Request& last) noexcept {
  const Operation ended = std::exchange(current_, {});
  const auto written = written_keys_ ? std::exchange(*written_keys_, {}) : SmallVector<uint64_t>();
  if (ended.result != Result::kDone) return;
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
