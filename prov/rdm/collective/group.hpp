#pragma once

#include <list>

#include "prov/rdm/collective/operation.hpp"

namespace weft::rdm::collective {

// An endpoint's membership of a group: its join, and then its collectives, one at a time and in the
// order of their calls.
//
// The join is an allreduce under the members' fingerprint, which combines a random number from each
// into the tag of all later messages. So groups with the same members are told apart, and a
// restarted member needs to know nothing of earlier groups.
class Group : public ListHook<> {
 public:
  // `handle` is the fid_mc that the join's event names.
  Group(Held& held, Engine& engine, Arrivals& arrivals, Members members, Eq& eq, fid& handle);

  Members& members() noexcept { return members_; }
  bool is_joining() const noexcept { return state_ == State::kJoining; }
  // Of its messages. Until the join has ended, it is the members' fingerprint.
  uint64_t tag() const noexcept { return shared_.tag; }
  bool is_closed() const noexcept { return handle_ == nullptr; }
  bool idle() const noexcept { return operations_.empty(); }

  // Fails for bad arguments.
  Status add(Held& held, uint32_t api_version, const CollectiveCall& call);
  void advance(Held& held) noexcept;
  void watch_members(Held& held) noexcept;
  // Operations that were accepted go on, as the other members depend on them.
  void close();
  // No association may have a transfer of theirs.
  void discard_operations(Held& held) noexcept;

 private:
  enum class State : uint8_t { kJoining, kJoined, kNotJoined };

  void end_join(Status status) noexcept;

  Members members_;
  Operation::Shared shared_;
  Eq& eq_;
  fid* handle_;
  State state_ = State::kJoining;
  uint64_t next_tag_ = 0;
  uint64_t calls_ = 0;
  std::list<Operation> operations_;
};

}  // namespace weft::rdm::collective
