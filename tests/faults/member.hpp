#pragma once

#include <rdma/fi_collective.h>

#include <deque>
#include <span>

#include "tests/faults/node.hpp"

namespace weft::faults {

// A group as one of its members has it.
struct Group {
  fid_mc* handle = nullptr;
  std::vector<fi_addr_t> addresses;  // by rank
  size_t rank = 0;
  int join_error = -1;  // until the join's event
};

// A collective on 32-bit integers, in which each rank gives a pattern of its own. It sums.
struct Collective {
  fi_collective_op kind = FI_ALLREDUCE;
  size_t count = 1;
  size_t root = 0;  // a rank
  uint32_t seed = 1;
  bool in_place = false;
};

// An operation, with its entry once it has one.
struct Call {
  bool is_right() const { return ended && entry.err == 0 && result == expected; }

  std::vector<uint32_t> input;
  std::vector<uint32_t> result;
  std::vector<uint32_t> expected;
  bool ended = false;
  fi_cq_err_entry entry{};
};

// Null if weft offers nothing for these capabilities, once `adjust` has changed the hints.
OwnedInfo find_collective_info(uint64_t caps, const std::function<void(fi_info&)>& adjust = {});

// An endpoint for collectives, with all that it needs. Every context of its operations is a Call,
// and of its joins a Group.
class Member {
 public:
  static constexpr uint64_t kCaps = FI_COLLECTIVE | FI_MSG | FI_TAGGED;

  explicit Member(OwnedInfo from = find_collective_info(kCaps), uint64_t cq_flags = 0);

  // Another one on the same AV and CQ, without an EQ, and not enabled.
  fid_ep* open_endpoint(uint64_t cq_flags = 0);
  // Gives it the EQ, enables it, and has it take the place of `ep`.
  void enable(fid_ep* opened);
  // Inserts the name, unless the AV has it.
  fi_addr_t address_of(const Address& peer);
  fid_av_set* open_set(const fi_av_set_attr& attr = {.start_addr = FI_ADDR_NOTAVAIL,
                                                     .end_addr = FI_ADDR_NOTAVAIL});
  fid_av_set* open_set(std::span<const Address> names);

  // It closes the set before the join has completed.
  Group& join(std::span<const Address> names);
  Call& post(const Group& group, const Collective& collective);
  // Reads the CQ and the EQ. Returns whether every call and join has ended.
  bool drive();

  // What the endpoint may still be using is declared first, and so outlives it.
  std::deque<Call> calls;
  std::deque<Group> groups;
  OwnedInfo info;
  Objects objects;
  fid_eq* eq = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  fid_av* av = nullptr;
  fid_ep* ep = nullptr;
  Address name;

 private:
  bool read_cq();
  void read_eq();

  std::vector<Address> inserted_;
};

}  // namespace weft::faults
