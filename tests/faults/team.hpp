#pragma once

#include <algorithm>

#include "tests/faults/member.hpp"
#include "tests/faults/process.hpp"
#include "util/backoff.hpp"

namespace weft::faults {

inline constexpr std::array kCollectives{FI_BARRIER,   FI_BROADCAST, FI_ALLTOALL,
                                         FI_ALLREDUCE, FI_ALLGATHER, FI_REDUCE_SCATTER,
                                         FI_REDUCE,    FI_SCATTER,   FI_GATHER};
// So many elements are beyond the eager size even when cut into five, and take the rings.
inline constexpr size_t kLargeCount = 30001;

// Members in one process, which one thread drives, so that a test decides the order of their calls.
class Team {
 public:
  explicit Team(size_t size) : members(size) {}

  Member& operator[](size_t index) { return members[index]; }

  bool drive() {
    bool done = true;
    for (Member& member : members) done = member.drive() && done;
    return done;
  }
  // Long enough for something that ought not to happen.
  void drive_a_while() {
    poll_until(Deadline(50ms), [this] { return drive(); });
  }
  void wait() {
    await("every call and join ends", [this] { return drive(); });
  }
  // Waits for all calls, checks them, and forgets them.
  void expect_right() {
    wait();
    for (Member& member : members) {
      expect(std::ranges::all_of(member.calls, &Call::is_right), "every result is right");
      member.calls.clear();
    }
  }

  std::vector<Address> names(const std::vector<size_t>& indices) {
    std::vector<Address> all(indices.size());
    std::ranges::transform(indices, all.begin(), [this](size_t i) { return members[i].name; });
    return all;
  }
  // The new group is the last of each of these members.
  void join(const std::vector<size_t>& indices) {
    for (const size_t index : indices) members[index].join(names(indices));
    wait();
    for (const size_t index : indices)
      expect(members[index].groups.back().join_error == 0, "a join succeeds");
  }
  Call& post(size_t index, const Collective& collective) {
    return members[index].post(members[index].groups.back(), collective);
  }

  std::deque<Member> members;
};

// Runs `body` in a process of its own, and returns that process's log.
template <class Fn>
std::string in_process(Fn body, const Environment& environment = {}) {
  Process process(environment);
  process.call([body](Resident& /*resident*/) { body(); });
  return process.log();
}

}  // namespace weft::faults
