#pragma once

#include "prov/rdm/operation.hpp"

namespace weft::rdm {

// The operations that wait for an association's link, credits or room, in the order of their calls.
// Only the first can have started. The channel may have copies of some at the front, to send the
// moment that the link is up.
class Backlog {
 public:
  bool empty() const noexcept { return size_ == 0; }
  size_t size() const noexcept { return size_; }
  bool has_started_any() noexcept { return !empty() && has_started(list_.front()); }
  List<Context>& all() noexcept { return list_; }

  void push_back(Context& operation) noexcept {
    list_.push_back(operation);
    ++size_;
  }
  void push_front(Context& operation) noexcept {
    list_.push_front(operation);
    ++size_;
  }
  Context* pop_front() noexcept { return empty() ? nullptr : &remove(list_.front()); }
  Context& remove(Context& operation) noexcept {
    list_.remove(operation);
    --size_;
    return operation;
  }

  // Order is kept only if the channel has copies of all that are ahead.
  bool can_send_early() const noexcept { return sent_early_ == size_ && size_ < kMostEarly; }
  void count_early() noexcept { ++sent_early_; }
  size_t take_early_count() noexcept { return std::exchange(sent_early_, 0); }

  // Null unless an operation with this context can still be taken back.
  Context* find_cancellable(const void* user) noexcept {
    size_t position = 0;
    return list_.find([&](const Context& queued) {
      return position++ >= sent_early_ && queued.user == user && !has_started(queued);
    });
  }

 private:
  static constexpr size_t kMostEarly = 16;
  static_assert(kMostEarly < kLeastCredits - kReservedCredits);

  List<Context> list_;
  uint32_t size_ = 0;
  uint32_t sent_early_ = 0;
};

}  // namespace weft::rdm
