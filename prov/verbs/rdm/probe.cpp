// FI_PEEK, FI_CLAIM and FI_DISCARD, as fi_tagged(3) describes them.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

// A discard is a receive with no room, which is not told that it was truncated.
Transfer without_buffers(Transfer transfer) noexcept {
  transfer.iovs = {};
  return transfer;
}

void describe_message(Context& peek, const Parked& message) noexcept {
  const Header header = message.header();
  peek.tag = header.tag;
  peek.received = message.length();
  peek.source = message.sender->source;
  if ((header.flags & Header::kHasData) != 0) {
    peek.flags |= FI_REMOTE_CQ_DATA;
    peek.data = header.data;
  }
}

}  // namespace

Status Engine::probe(Held& held, const Transfer& transfer) {
  if ((transfer.flags & FI_CLAIM) != 0 && transfer.user == nullptr) {
    return Log().refuse(Status::kInvalid, "FI_CLAIM needs a context");
  }
  if ((transfer.flags & FI_PEEK) != 0) return peek(held, without_buffers(transfer));
  if ((transfer.flags & FI_CLAIM) == 0) {
    return Log().refuse(Status::kBadFlags, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
  }
  const bool discard = (transfer.flags & FI_DISCARD) != 0;
  Context& receive = held.alloc_context(discard ? without_buffers(transfer) : transfer);
  Parked* message = inbox_->take_claimed(transfer.user);
  if (message == nullptr) {
    held.free_context(receive);
    return Log().refuse(Status::kInvalid, "no message was claimed with this context");
  }
  deliver_now(held, receive, *message);
  return Status::kOk;
}

// A client that only ever peeks must still see messages arrive.
Status Engine::peek(Held& held, const Transfer& transfer) {
  poll_members(held);
  const Origin* source = nullptr;
  if (!find_source(transfer.address, source)) return Status::kInvalid;
  Context& peek = held.alloc_context(transfer);
  peek.source = source;
  Parked* message = inbox_->find(peek);
  if (message == nullptr) {
    finish(held, peek, Status::kNoMessage);
    return Status::kOk;
  }
  if ((peek.flags & FI_DISCARD) != 0) {
    inbox_->remove(*message);
    deliver_now(held, peek, *message);
    return Status::kOk;
  }
  const Status status = attempt([&] {
    if ((peek.flags & FI_CLAIM) != 0 && !inbox_->claim(*message, peek.user)) {
      Log().fail(Status::kInvalid, "this context has already claimed a message");
    }
  });
  describe_message(peek, *message);
  status == Status::kOk ? message->inlet().engine.finish(held, peek) : held.free_context(peek);
  return status;
}

}  // namespace weft::verbs::rdm
