#include "prov/rdm/collective/group.hpp"

#include <sys/random.h>

namespace weft::rdm::collective {
namespace {

constexpr size_t kMostOperations = 1024;
// The root of a broadcast, for one, needs nothing of the others. A barrier after so many calls
// bounds how far it runs ahead, and so the memory that its messages take at the others.
constexpr uint64_t kCallsBetweenBarriers = 32;

}  // namespace

Group::Group(Held& held, Engine& engine, Arrivals& arrivals, Members members, Eq& eq, fid& handle)
    : members_(std::move(members)),
      shared_{engine, arrivals, members_, members_.fingerprint()},
      eq_(eq),
      handle_(&handle) {
  const std::optional<uint32_t> rank = members_.own_rank();
  if (!rank) {
    end_join(Status::kOk);
    return;
  }
  if (getrandom(&next_tag_, sizeof next_tag_, 0) != sizeof next_tag_)
    Log().fail(from_errno(errno), "getrandom has failed");
  const CollectiveCall join{.kind = FI_ALLREDUCE,
                            .buffer = &next_tag_,
                            .result = &next_tag_,
                            .count = 1,
                            .datatype = FI_UINT64,
                            .op = FI_BXOR};
  operations_.emplace_back(held, shared_, join, Ranks{members_.count(), *rank, 0}, false);
}

Status Group::add(Held& held, uint32_t api_version, const CollectiveCall& call) {
  if (state_ != State::kJoined) {
    return Log().refuse(Status::kBadState, "the group's join %s",
                        is_joining() ? "has not completed" : "has failed");
  }
  const std::optional<uint32_t> rank = members_.own_rank();
  if (!rank) return Log().refuse(Status::kInvalid, "the endpoint is not a member of the group");
  const std::optional<uint32_t> root = has_root(call.kind) ? members_.rank_of(call.root) : 0U;
  if (!root) {
    return Log().refuse(Status::kInvalid, "root_addr %" PRIu64 " is not a member of the group",
                        call.root);
  }
  check_collective(api_version, call, *root == *rank);
  if (operations_.size() >= kMostOperations) return Status::kAgain;
  operations_.emplace_back(held, shared_, call, Ranks{members_.count(), *rank, *root},
                           (calls_ + 1) % kCallsBetweenBarriers == 0);
  ++calls_;
  return Status::kOk;
}

void Group::advance(Held& held) noexcept {
  while (!idle() && operations_.front().advance(held)) {
    Context& ended = operations_.front().context();
    operations_.pop_front();
    if (is_joining()) {
      end_join(ended.status);
      held.free_context(ended);
    } else {
      shared_.engine.reporter().finish(held, ended);
    }
  }
}

void Group::end_join(Status status) noexcept {
  state_ = status == Status::kOk ? State::kJoined : State::kNotJoined;
  shared_.tag = next_tag_;
  if (is_closed()) return;
  static_cast<void>(attempt([&] {
    status == Status::kOk ? eq_.push_join(*handle_) : eq_.push_error(*handle_, status, 0);
  }));
}

void Group::watch_members(Held& held) noexcept {
  if (!idle()) operations_.front().watch_members(held);
}

void Group::close() { eq_.withdraw(*std::exchange(handle_, nullptr)); }

void Group::discard_operations(Held& held) noexcept {
  for (; !idle(); operations_.pop_front()) held.free_context(operations_.front().context());
}

}  // namespace weft::rdm::collective
