#include "prov/shm/rma_path.hpp"

#include "core/log.hpp"

namespace weft::shm {
namespace {

using Result = PeerMemory::Result;

constexpr std::chrono::microseconds kPatience{50};

}  // namespace

bool RmaPath::can_reach(const Access& access) noexcept {
  return std::ranges::none_of(access.remote.all(), Keys::is_unlisted, &Segment::key);
}

// A direct copy must not overtake what is staged. A peer that has not opened its end would not wait
// for us before it killed a key.
bool RmaPath::advance(Context& operation, bool writes) noexcept {
  KeptAccess& access = *operation.access;
  const Keys& keys = *connection_.peer_keys();
  if (connection_.peer().state == Lane::kAbsent) return false;
  if (!writes && access.posted == 0)
    access.staged = connection_.stage_of(connection_.own()).data.data();
  while (access.posted < access.size && operation.status == Status::kOk) {
    const Segment target = access.remote_from(access.posted);
    Result result = !keys.allows(target, writes ? FI_REMOTE_WRITE : FI_REMOTE_READ)
                        ? Result::kDeadKey
                    : idle() ? copy(operation, target, writes)
                             : Result::kUnable;
    if (result == Result::kUnable) {
      if (!stage(operation, writes)) return false;
      result = keys.is_alive(target.key) ? Result::kDone : Result::kDeadKey;
    }
    if (result == Result::kFault) operation.status = Status::kFault;
    if (result == Result::kDeadKey) operation.status = Status::kNoAccess;
  }
  if (operation.status != Status::kOk && stager_) stager_->disown(operation);
  return true;
}

Result RmaPath::copy(Context& operation, Segment target, bool writes) noexcept {
  KeptAccess& access = *operation.access;
  PeerMemory& memory = connection_.memory();
  const auto alive = [&] { return connection_.peer_keys()->is_alive(target.key); };
  const iovec remote{reinterpret_cast<void*>(target.address),
                     std::min<size_t>(target.length, PeerMemory::kLongestCopy)};
  const SmallVector<iovec> local = slice(operation.iovs(), access.posted, remote.iov_len);
  const Result result =
      writes ? memory.write({&remote, 1}, local.all(), remote.iov_len, target.key, alive)
             : memory.read(local.all(), {&remote, 1}, remote.iov_len);
  if (!writes && !alive()) return Result::kDeadKey;
  if (result == Result::kDone) access.posted += remote.iov_len;
  return result;
}

// A peer that polls is quicker than its service thread, which only has to be standing by.
bool RmaPath::stage(Context& operation, bool writes) noexcept {
  Lane& peer = connection_.peer();
  if (!stager_) {
    operation.status = attempt([&] {
      Lane& own = connection_.own();
      stager_ = std::make_unique<Stager>(connection_.stage_of(own), own, peer);
    });
    if (!stager_) return true;
  }
  if (idle()) patience_ = Deadline(kPatience);
  const size_t size = stager_->post(operation, writes);
  if (size == 0) return false;
  operation.access->posted += size;
  connection_.ring();
  if (peer.polls == 0 || peer.attends == 0) connection_.kick();
  return true;
}

void RmaPath::await(Context& operation) noexcept {
  operation.order = stager_->posted();
  awaiting_.push_back(operation);
}

void RmaPath::poll(List<Context>& completed) noexcept {
  if (stager_->collect()) {
    patience_ = Deadline(kPatience);
  } else if (patience_.passed()) {
    patience_ = {};
    connection_.kick();
  }
  while (!awaiting_.empty() &&
         stager_->has_collected(static_cast<uint32_t>(awaiting_.front().order)))
    completed.push_back(*awaiting_.pop_front());
}

}  // namespace weft::shm
