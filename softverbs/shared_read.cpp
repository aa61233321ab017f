#include "softverbs/shared_read.hpp"

#include "util/deadline.hpp"
#include "util/spinlock.hpp"

namespace weft::softverbs {
namespace {

constexpr uint64_t kLeastShared = 32 << 10;
// From here on it also pays to ring for a target that has stopped looking at this ring.
constexpr uint64_t kLeastRungFor = 128 << 10;
// A target that shares its core seems to poll, and never helps. Cutting a read for it costs a
// system call, so each time that happens, twice as many of the shorter reads go by uncut.
constexpr uint32_t kLongestRest = 63;
// Added to Lane::pieces_helped for a piece that could not be copied.
constexpr uint32_t kSpoiled = 1U << 16;

// How a read is cut: in halves, or in pieces short enough for the two sides to end together.
class Pieces {
 public:
  explicit Pieces(const Invitation& read) noexcept
      : read_(read), size_(std::min<uint64_t>(whole_lines(read.local.length / 2 + 1), kLargest)) {}

  uint16_t count() const noexcept {
    return static_cast<uint16_t>((read_.local.length + size_ - 1) / size_);
  }
  iovec in(const RemoteRange& whole, uint16_t index) const noexcept {
    const uint64_t offset = std::min(index * size_, whole.length);
    return {reinterpret_cast<void*>(whole.address + offset),
            std::min(size_, whole.length - offset)};
  }

 private:
  static constexpr uint64_t kLargest = 256 << 10;

  const Invitation& read_;
  uint64_t size_;
};

enum class End { kFront, kBack };

std::optional<uint16_t> take_piece(Lane& lane, uint32_t position, End end) noexcept {
  for (Ticket left = lane.ticket; left.position == position && left.front < left.back;) {
    Ticket after = left;
    const uint16_t piece = end == End::kFront ? after.front++ : --after.back;
    if (lane.ticket.compare_exchange_weak(left, after)) return piece;
  }
  return std::nullopt;
}

}  // namespace

bool SharedRead::start(Outbox& outbox, const ibv_sge& local, const RemoteRange& remote) noexcept {
  Link& link = *outbox.link();
  const bool pays = outbox.peer_polls() ? local.length >= kLeastShared
                                        : local.length >= kLeastRungFor && !link.peer_sleeps();
  if (pays && local.length < kLeastRungFor && rest_ != 0) {
    --rest_;
    return false;
  }
  Slot* slot = pays ? outbox.reserve_invitation() : nullptr;
  if (slot == nullptr) return false;
  read_ = {{local.addr, local.length, local.lkey}, remote};
  const uint32_t position = outbox.position();
  link.own().pieces_helped.store(0, std::memory_order_relaxed);
  link.own().ticket = {0, Pieces(read_).count(), position};
  slot->record = Record::kInvitation;
  std::memcpy(slot->payload.data(), &read_, sizeof read_);
  outbox.publish_invitation(*slot);
  copy_own_share(link, position);
  rest_ = left_to_target_ == 0 ? next_rest_ : 0;
  next_rest_ = left_to_target_ == 0 ? std::min(2 * rest_ + 1, kLongestRest) : 0;
  return under_way_ = true;
}

void SharedRead::copy_own_share(Link& link, uint32_t position) noexcept {
  const Pieces pieces(read_);
  Lane& lane = link.own();
  result_ = link.with_peer_key(read_.remote, IBV_ACCESS_REMOTE_READ, [&] {
    Link::Copy result = Link::Copy::kDone;
    for (uint16_t i = 0; i < pieces.count() && result == Link::Copy::kDone; ++i) {
      if (!take_piece(lane, position, End::kFront)) break;
      const iovec local = pieces.in(read_.local, i);
      result = link.transfer(false, {&local, 1}, pieces.in(read_.remote, i));
    }
    return result;
  });
  left_to_target_ = pieces.count() - std::min(pieces.count(), lane.ticket.exchange({}).back);
}

// The target's piece is no longer than ours were, so it normally ends within moments.
std::optional<Link::Copy> SharedRead::advance(Link& link) noexcept {
  const std::atomic<uint32_t>& helped = link.own().pieces_helped;
  const auto has_ended = [&] { return helped % kSpoiled >= left_to_target_; };
  if (!has_ended()) {
    for (const Deadline patience(std::chrono::microseconds(100)); !has_ended(); cpu_relax()) {
      if (patience.passed()) return std::nullopt;
    }
  }
  under_way_ = false;
  if (result_ != Link::Copy::kDone || helped < kSpoiled) return result_;
  const iovec all{reinterpret_cast<void*>(read_.local.address), read_.local.length};
  return link.copy(false, {&all, 1}, read_.remote);
}

void SharedRead::abandon(Link& link) noexcept {
  if (std::exchange(under_way_, false)) link.wait_for_copy(read_.local.key);
}

// Both keys are held while a piece is taken and copied, so revoking either waits for it.
void help_with_read(Link& link, const QpInfo& own, const Slot& slot, uint32_t position) noexcept {
  Invitation read{};
  std::memcpy(&read, slot.payload.data(), sizeof read);
  const bool allowed =
      (link.own().access & IBV_ACCESS_REMOTE_READ) != 0 && read.local.length == read.remote.length;
  if (!allowed || !link.can_copy()) return;
  const Pieces pieces(read);
  Lane& lane = link.peer();
  const auto copy_share = [&] {
    for (uint16_t i = 0; i < pieces.count() && lane.down == 0; ++i) {
      const std::optional<uint16_t> piece = take_piece(lane, position, End::kBack);
      if (!piece) return;
      const iovec source = pieces.in(read.remote, *piece);
      const bool done =
          link.transfer(true, {&source, 1}, pieces.in(read.local, *piece)) == Link::Copy::kDone;
      lane.pieces_helped += done ? 1 : kSpoiled + 1;
      if (!done) return;
    }
  };
  link.use_own_key(own, read.remote, IBV_ACCESS_REMOTE_READ,
                   [&] { link.use_peer_buffer(read.local, copy_share); });
}

}  // namespace weft::softverbs
