#pragma once

#include <optional>
#include <vector>

#include "core/av.hpp"
#include "core/av_set.hpp"
#include "prov/rdm/peer_name.hpp"

namespace weft::rdm::collective {

struct Member {
  fi_addr_t address;  // in the AV, when the group was joined
  PeerName name;
  // Why it is lost, if it is. Messages may have gone missing then, so it stays lost for this group.
  Status loss = Status::kOk;
};

// The members of a group by rank, as its AV set had them when it was joined.
class Members {
 public:
  // Fails unless the set is of this AV, and names one or more different endpoints.
  Members(Av& av, const AvSet& set, const Address& own_name);

  uint32_t count() const noexcept { return static_cast<uint32_t>(members_.size()); }
  Member& operator[](size_t rank) noexcept { return members_[rank]; }
  // Nothing if this endpoint is not one of them.
  std::optional<uint32_t> own_rank() const noexcept { return own_rank_; }
  std::optional<uint32_t> rank_of(fi_addr_t address) const noexcept;
  // A hash of the names in their order, which is the same at every member, whatever its AV.
  uint64_t fingerprint() const noexcept { return fingerprint_; }

  // The first cause stands. Any other peer is ignored.
  void lose(const PeerName& peer, Status cause) noexcept;

 private:
  std::vector<Member> members_;
  std::optional<uint32_t> own_rank_;
  uint64_t fingerprint_;
};

}  // namespace weft::rdm::collective
