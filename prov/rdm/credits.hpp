#pragma once

#include <utility>

#include "prov/rdm/channel.hpp"

namespace weft::rdm {

// The flow control of an association's current link.
//
// A numbered packet costs its sender a credit. The receiver owes that back once it has handled the
// packet, and returns what it owes in the header of any packet, or in a kCredit once half are owed.
// So the credits also count the packets, at no cost to a send.
class Credits {
 public:
  // Starts afresh for a new link.
  void reset(const LinkLimits& limits) noexcept {
    end_ = position() + limits.send_credits;
    left_ = window_ = limits.send_credits;
    granted_ = limits.receive_credits;
    owed_ = withheld_ = 0;
    return_at_ = granted_ / 2;
  }

  // The number of the next packet on the link.
  uint64_t position() const noexcept { return end_ - left_; }
  // The peer has taken at least this many. Ask before rewind().
  uint64_t acknowledged() const noexcept { return end_ - window_; }
  void rewind(size_t packets) noexcept { end_ -= packets; }

  bool can_start_operation() const noexcept { return left_ > kReservedCredits; }
  bool can_send(Op op) const noexcept {
    return starts_operation(op) ? can_start_operation() : left_ != 0 || !is_numbered(op);
  }
  uint16_t owed() const noexcept { return static_cast<uint16_t>(owed_); }
  // For a packet that has left, with all that was owed.
  void spend(uint32_t cost) noexcept {
    owed_ = 0;
    left_ -= cost;
  }

  // Whether a packet may return this many.
  bool is_owed(uint32_t credits) const noexcept { return left_ + credits <= window_; }
  void count_arrival(uint32_t cost, uint32_t credits) noexcept {
    left_ += credits;
    end_ += credits;
    owed_ += cost;
  }
  bool must_return() const noexcept { return owed_ >= return_at_; }

  // Keeps the credit of the packet just counted. False if the peer cannot have had one for it.
  bool withhold() noexcept {
    if (withheld_ == granted_ - kReservedCredits) return false;
    if (owed_ == 0) return true;  // it came on an earlier link
    --owed_;
    return_at_ = (granted_ - ++withheld_) / 2;
    return true;
  }
  void restore() noexcept {
    owed_ += std::exchange(withheld_, 0);
    return_at_ = granted_ / 2;
  }
  bool withholds() const noexcept { return withheld_ != 0; }

 private:
  uint32_t left_ = 0;
  uint32_t owed_ = 0;
  uint32_t window_ = 0;  // what is left when none is in use
  uint32_t return_at_ = 0;
  uint64_t end_ = 0;  // the number of the first packet for which there is no credit
  uint32_t granted_ = 0;
  uint32_t withheld_ = 0;
};

}  // namespace weft::rdm
