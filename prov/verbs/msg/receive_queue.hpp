#pragma once

#include "prov/verbs/msg/buffers.hpp"

namespace weft::verbs::msg {

// The receives that are posted to one queue pair, or to an SRQ. The wr_id of each work request is
// the address of its Context.
class ReceiveQueue {
 public:
  ReceiveQueue(const Domain& domain, size_t depth) noexcept : domain_(domain), depth_(depth) {}

  size_t depth() const noexcept { return depth_; }
  const size_t& count() const noexcept { return count_; }

  // `post` is ibv_post_recv or ibv_post_srq_recv, for `queue`.
  template <class Queue, class Post>
  Status post(Held& held, const Transfer& transfer, Queue* queue, Post post) {
    if (count_ == depth_) return Status::kAgain;
    Buffers buffers(domain_, transfer, IBV_ACCESS_LOCAL_WRITE);
    Context& context = held.alloc_context(transfer);
    context.attachment = std::move(buffers.registrations);
    ibv_recv_wr request{.wr_id = reinterpret_cast<uintptr_t>(&context)};
    buffers.attach_to(request);
    ibv_recv_wr* refused = nullptr;
    if (const int error = post(queue, &request, &refused)) {
      held.free_context(context);
      return Log().refuse(from_errno(error), "cannot post a receive: %s",
                          describe(from_errno(error)));
    }
    posted_.push_back(context);
    ++count_;
    return Status::kOk;
  }

  Context& take(const ibv_wc& completion) noexcept {
    return take(*reinterpret_cast<Context*>(completion.wr_id));
  }

  // Removes the oldest receive, or returns null. Call it only once the device's queue is destroyed.
  Context* take_oldest() noexcept { return posted_.empty() ? nullptr : &take(posted_.front()); }

 private:
  Context& take(Context& context) noexcept {
    posted_.remove(context);
    --count_;
    return context;
  }

  const Domain& domain_;
  size_t depth_;
  size_t count_ = 0;
  List<Context> posted_;
};

}  // namespace weft::verbs::msg
