#pragma once

#include "prov/rdm/association.hpp"
#include "util/block_cache.hpp"

namespace weft::rdm {

// The memory of unexpected messages, and its cap.
//
// Past the cap it holds back each sender that has more than its allowance waiting. The credit of
// each further message is withheld, so that sender soon stops. Nothing is dropped, and the reserved
// credits still go round.
class UnexpectedStore {
 public:
  void set_cap(size_t megabytes) noexcept;
  const size_t& bytes() const noexcept { return bytes_; }

  UnexpectedMessage& copy(Association& from, const Header& header, Bytes payload);
  // Call for each message that has been copied and kept.
  void hold_back_if_flooding(Association& from);
  void release(UnexpectedMessage& message) noexcept;
  // The association has ended. Its messages stay.
  static void forget(Association& association) noexcept;

 private:
  bool is_flooding(const Source& sender) const noexcept {
    return bytes_ > cap_ && sender.unexpected_bytes > allowance_;
  }
  void resume_senders() noexcept;

  size_t bytes_ = 0;
  size_t cap_ = SIZE_MAX;
  size_t allowance_ = 0;
  bool has_warned_ = false;
  List<Inbound> held_back_;
  BlockCache blocks_;
};

}  // namespace weft::rdm
