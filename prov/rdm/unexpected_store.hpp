#pragma once

#include "prov/rdm/association.hpp"
#include "util/block_cache.hpp"

namespace weft::rdm {

// The memory of unexpected messages, and its cap.
//
// Past the cap it holds back each sender that has more than its allowance waiting. That sender
// keeps the payloads of its further messages, and sends only their headers, so any of them can
// still be matched. Headers and injects have limits of their own, past which the credit of each
// message is withheld, so that the sender soon stops. Nothing is dropped, and the reserved credits
// go round.
class UnexpectedStore {
 public:
  void set_cap(size_t megabytes) noexcept;
  const size_t& bytes() const noexcept { return bytes_; }

  UnexpectedMessage& copy(Association& from, const Header& header, Bytes payload);
  // Call for each message that has been copied and kept.
  void hold_back_if_flooding(const UnexpectedMessage& message);
  void release(UnexpectedMessage& message) noexcept;
  // The association has ended. Its messages stay.
  static void forget(Association& association) noexcept;

 private:
  bool is_flooding(const Source& sender) const noexcept {
    return bytes_ > cap_ && sender.unexpected_bytes > allowance_;
  }
  bool must_stop(const Inbound& inbound) const noexcept;
  void resume_senders() noexcept;

  size_t bytes_ = 0;
  size_t header_bytes_ = 0;  // those of messages whose payloads are with their senders
  size_t cap_ = SIZE_MAX;
  size_t allowance_ = 0;
  bool has_warned_ = false;
  List<Inbound> held_back_;
  BlockCache blocks_;
};

}  // namespace weft::rdm
