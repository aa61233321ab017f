#pragma once

#include "prov/verbs/msg/buffers.hpp"

namespace weft::verbs::msg {

// The receives that are posted to one queue pair, or to an SRQ. The wr_id of each work request is
// the address of its Context.
class ReceiveQueue {
 public:
  // A receive has up to `iov_limit` buffers, and the device takes up to `most_sges`.
  ReceiveQueue(Domain& domain, size_t depth, size_t iov_limit, size_t most_sges) noexcept
      : domain_(domain),
        depth_(depth),
        iov_limit_(iov_limit),
        sges_(std::min({iov_limit + 1, most_sges, kIovLimit})) {}

  size_t depth() const noexcept { return depth_; }
  uint32_t sges() const noexcept { return static_cast<uint32_t>(sges_); }
  const size_t& count() const noexcept { return count_; }
  size_t iov_limit() const noexcept { return iov_limit_; }
  List<Context>& posted() noexcept { return posted_; }

  // `post` is ibv_post_recv or ibv_post_srq_recv, for `queue`.
  template <class Queue, class Post>
  Status post(Held& held, const Transfer& transfer, Queue* queue, Post post) {
    if (transfer.iovs.size() > iov_limit_) return refuse_iov_count(transfer, iov_limit_);
    if (count_ == depth_) return Status::kAgain;
    Buffers buffers(domain_, transfer, IBV_ACCESS_LOCAL_WRITE);
    // Several drivers fill a receive with no element from an earlier one's. mlx5 may do that with
    // the end of a message of up to 64 bytes, which it copies from the completion.
    const size_t room = buffers.size();
    if (room < DomainEngine::kOverflowSize)
      buffers.append(domain_.engine().overflow_buffer(held), sges_);
    Context& context = held.alloc_context(transfer);
    context.capacity = std::min(context.capacity, room);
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

  Domain& domain_;
  size_t depth_;
  size_t iov_limit_;
  size_t sges_;
  size_t count_ = 0;
  List<Context> posted_;
};

}  // namespace weft::verbs::msg
