#pragma once

#include <algorithm>
#include <vector>

#include "operation.hpp"
#include "sleeper.hpp"

namespace weft::python {

// An endpoint's operations in flight, in no order, and how long their data may take to move. The
// GIL guards it.
class Flight {
 public:
  // Longer than a peer takes to wake, or two processes would keep sending each other to sleep.
  static constexpr std::chrono::microseconds kSpin{200};

  const std::vector<OperationPtr>& operations() const noexcept { return operations_; }
  // Until then waits should poll: a sleeper would have to be woken for each large transfer, at its
  // peer's expense, and could take no share in the copying.
  Deadline busy_until() const noexcept { return busy_until_; }

  void add(const OperationPtr& operation) {
    operations_.push_back(operation);
    operation->place = operations_.size() - 1;
    if (!is_large_request(*operation)) return;
    requested_bytes_ += operation->size;
    expect_traffic();
  }

  // The caller has a reference of its own to the operation.
  void remove(Operation& operation) noexcept {
    const size_t place = *operation.place;
    operations_.back()->place = place;
    operations_[place].swap(operations_.back());
    operations_.pop_back();
    operation.place.reset();
    if (is_large_request(operation)) requested_bytes_ -= operation.size;
    if (operation.done && operation.was_large()) expect_traffic();
  }

  // A peer may answer many transfers at once, so the silence can last as long as all of them.
  void expect_traffic() noexcept {
    const auto transfers = kTimePerByte * static_cast<int64_t>(requested_bytes_);
    busy_until_ = Clock::now() + std::min(kSpin + transfers, kLongestBusy);
  }

 private:
  static constexpr std::chrono::nanoseconds kTimePerByte{1};
  static constexpr std::chrono::nanoseconds kLongestBusy = std::chrono::milliseconds(50);

  // A receive does not count, as no message may come.
  static bool is_large_request(const Operation& operation) noexcept {
    return !operation.is_receive() && operation.size > kBriefCopy;
  }

  std::vector<OperationPtr> operations_;
  size_t requested_bytes_ = 0;
  Deadline busy_until_{};
};

}  // namespace weft::python
