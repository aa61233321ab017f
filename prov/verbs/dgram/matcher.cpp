#include "prov/verbs/dgram/matcher.hpp"

#include "core/log.hpp"

namespace weft::verbs::dgram {

void Matcher::remove(Receiver& receiver) noexcept {
  std::erase(receivers_, &receiver);
  for (ReceiveBuffer& buffer : unexpected_) {
    if (buffer.owner != &receiver) continue;
    unexpected_.remove(buffer);
    --unexpected_count_;
  }
}

Status Matcher::post(Held& held, const Transfer& transfer) {
  Context& receive = held.alloc_context(transfer);
  if (ReceiveBuffer* buffer = unexpected_.pop_front()) {
    --unexpected_count_;
    buffer->owner->deliver(held, receive, *buffer);
  } else {
    posted_.push_back(receive);
    ++posted_count_;
  }
  return Status::kOk;
}

void Matcher::on_datagram(Held& held, ReceiveBuffer& buffer) noexcept {
  if (Context* receive = take_receive()) return buffer.owner->deliver(held, *receive, buffer);
  unexpected_.push_back(buffer);
  ++unexpected_count_;
}

Context* Matcher::take_receive() noexcept {
  if (posted_.empty()) return nullptr;
  --posted_count_;
  return posted_.pop_front();
}

Status Matcher::cancel(Held& held, const void* user) {
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  if (receivers_.empty()) return Log().refuse(Status::kNoCq, "no enabled endpoint can report it");
  if (Context* receive = posted_.find([&](const Context& posted) { return posted.user == user; })) {
    posted_.remove(*receive);
    --posted_count_;
    receive->status = Status::kCanceled;
    receivers_.front()->complete_receive(held, *receive);
  }
  return Status::kOk;
}

void Matcher::discard_receives(Held& held) noexcept {
  while (Context* receive = take_receive()) held.free_context(*receive);
}

}  // namespace weft::verbs::dgram
