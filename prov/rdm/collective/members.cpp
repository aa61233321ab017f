#include "prov/rdm/collective/members.hpp"

#include <set>

#include "core/collective.hpp"

namespace weft::rdm::collective {
namespace {

// FNV-1a.
constexpr uint64_t kHashBasis = 0xCBF29CE484222325;
uint64_t add_to_hash(uint64_t hash, Bytes bytes) noexcept {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace

Members::Members(Av& av, const AvSet& set, const Address& own_name) : fingerprint_(kHashBasis) {
  if (&set.av() != &av) Log().fail(Status::kInvalid, "the set is not of the endpoint's AV");
  const std::vector<fi_addr_t> addresses = set.members();
  if (addresses.empty() || addresses.size() > kMostMembers) {
    Log().fail(Status::kInvalid, "a group needs 1 to %zu members, and the set has %zu",
               kMostMembers, addresses.size());
  }
  std::set<Address> seen;
  members_.reserve(addresses.size());
  for (const fi_addr_t address : addresses) {
    const std::optional<Address> name = av.find(address);
    if (!name) Log().fail(Status::kInvalid, "member %" PRIu64 " has left the AV", address);
    if (!seen.insert(*name).second)
      Log().fail(Status::kInvalid, "the set has %s twice", name->text().c_str());
    if (*name == own_name) own_rank_ = count();
    members_.push_back({address, {*name}});
    const uint16_t port = name->port();
    fingerprint_ = add_to_hash(add_to_hash(fingerprint_, name->host()), bytes_of(port));
  }
}

std::optional<uint32_t> Members::rank_of(fi_addr_t address) const noexcept {
  if (address < count() && members_[address].address == address)
    return static_cast<uint32_t>(address);
  for (uint32_t rank = 0; rank < count(); ++rank) {
    if (members_[rank].address == address) return rank;
  }
  return {};
}

void Members::lose(const PeerName& peer, Status cause) noexcept {
  for (Member& member : members_) {
    if (member.loss == Status::kOk && member.name == peer) member.loss = cause;
  }
}

}  // namespace weft::rdm::collective
