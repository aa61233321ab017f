// FI_MULTI_RECV. Each message gets a receive of its own over the next part of the buffer.
//
// The buffer's context counts the bytes used in `received` and the parts under way in `id`, and
// has its minimum in `data`. Once it is off the posted list, its last part to end releases it.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {
namespace {

bool is_spent(const Context& whole) noexcept {
  return whole.capacity - whole.received < std::max<uint64_t>(whole.data, 1);
}

}  // namespace

// Changes nothing if it throws.
Context& Engine::carve(Held& held, Context& whole, size_t message_size) {
  const iovec part{static_cast<std::byte*>(whole.iov[0].iov_base) + whole.received,
                   std::min(message_size, whole.capacity - whole.received)};
  Context& receive = held.alloc_context(
      {.iovs = {&part, 1}, .user = whole.user, .flags = whole.flags & ~FI_MULTI_RECV});
  receive.whole = &whole;
  whole.received += part.iov_len;
  ++whole.id;
  if (is_spent(whole)) inbox_->posted(false).remove(whole);
  return receive;
}

// Nothing polls until the waiting messages have had their turn, or a new one could overtake them.
Status Engine::post_multi(Held& held, Context& whole) {
  const Status status = inbox_->post(held, whole);
  bool posted = status == Status::kOk;
  bool took = false;
  for (Parked* message = nullptr; posted && (message = inbox_->find(whole)) != nullptr;
       took = true) {
    Context* part = nullptr;
    if (attempt([&] { part = &carve(held, whole, message->length()); }) != Status::kOk) break;
    posted = whole.linked();
    inbox_->remove(*message);
    message->inlet().engine.deliver(held, *part, *message);
  }
  if (took) poll_members(held);
  return status;
}

// The release rides on the last part's entry, if that is an ordinary one.
void Engine::finish_part(Held& held, Context& part, Detail detail) noexcept {
  Context& whole = *std::exchange(part.whole, nullptr);
  const bool last = --whole.id == 0 && !whole.linked();
  const bool rides = last && whole.status == Status::kOk && part.succeeded() &&
                     (part.flags & FI_COMPLETION) != 0 && detail.stranger == nullptr;
  if (rides) part.flags |= FI_MULTI_RECV;
  detail.buffer = part.iov[0].iov_base;
  rx_.report(part, detail);
  held.free_context(part);
  if (last) rides ? held.free_context(whole) : release_multi(held, whole);
}

void Engine::release_multi(Held& held, Context& whole) noexcept {
  if (whole.status == Status::kOk) whole.flags = FI_MULTI_RECV | FI_COMPLETION;
  whole.received = whole.data = 0;
  rx_.report(whole);
  held.free_context(whole);
}

}  // namespace weft::verbs::rdm
