#include "prov/shm/shared_read.hpp"

namespace weft::shm {
namespace {

using Extents = std::span<const Extent>;
using Result = PeerMemory::Result;

constexpr size_t kLeastShared = 32 << 10;
// From here on it also pays to ring for a sender that is not polling this ring.
constexpr size_t kLeastRungFor = 128 << 10;
// Pieces are short enough for the two sides to end together.
constexpr size_t kLongestPiece = 256 << 10;
// A sender that shares its core seems to poll, and never helps. Cutting a read for it costs a
// system call, so each time that happens, twice as many of the shorter reads go by uncut.
constexpr uint32_t kLongestRest = 63;
// Added to Lane::helped for a piece that could not be copied.
constexpr uint64_t kSpoiled = uint64_t{1} << 32;

// A stretch of a row of extents, as the kernel takes it.
struct Stretch {
  Stretch(Extents extents, size_t offset, size_t most) noexcept {
    for (const Extent& extent : extents) {
      const size_t skipped = std::min<size_t>(offset, extent.length);
      const size_t taken = std::min<size_t>(extent.length - skipped, most - size);
      offset -= skipped;
      if (taken == 0) continue;
      source[count] = {reinterpret_cast<void*>(extent.source + skipped), taken};
      sink[count++] = {reinterpret_cast<void*>(extent.sink + skipped), taken};
      size += taken;
    }
  }

  Iovs sources() const noexcept { return {source.data(), count}; }
  Iovs sinks() const noexcept { return {sink.data(), count}; }

  std::array<iovec, kMostExtents> source;
  std::array<iovec, kMostExtents> sink;
  size_t count = 0;
  size_t size = 0;
};

// Writes fewer than 2 * kIovLimit extents, and returns how many.
size_t cut_into_extents(const Context& receive, Extent* extents) noexcept {
  size_t count = 0;
  size_t offset = 0;
  for (const Segment& segment : receive.access->remote.all()) {
    uint64_t source = segment.address;
    const SmallVector<iovec> parts = slice(receive.iovs(), offset, segment.length);
    for (const iovec& part : parts.all()) {
      extents[count++] = {source, reinterpret_cast<uintptr_t>(part.iov_base), part.iov_len,
                          segment.key};
      source += part.iov_len;
    }
    offset += segment.length;
  }
  return count;
}

Result read_all(PeerMemory& memory, Extents extents, size_t offset, size_t size) noexcept {
  Result result = Result::kDone;
  for (size_t done = 0; done < size && result == Result::kDone; done += PeerMemory::kLongestCopy) {
    const Stretch part(extents, offset + done, std::min(size - done, PeerMemory::kLongestCopy));
    result = memory.read(part.sinks(), part.sources(), part.size);
  }
  return result;
}

enum class End { kFront, kBack };

std::optional<uint32_t> take_piece(Lane& lane, End end) noexcept {
  for (Ticket left = lane.ticket; left.front < left.back;) {
    Ticket after = left;
    const uint32_t piece = end == End::kFront ? after.front++ : --after.back;
    if (lane.ticket.compare_exchange_weak(left, after)) return piece;
  }
  return std::nullopt;
}

}  // namespace

// A message that is not alone is not kept waiting for long.
size_t SharedRead::begin(List<Context>& receives) noexcept {
  count_ = size_ = left_to_sender_ = 0;
  while (!receives.empty() && size_ < 4 * kLongestPiece) {
    Context& next = receives.front();
    if (count_ + next.iov_count + next.access->remote.count - 1 > kMostExtents) break;
    count_ += cut_into_extents(next, &extents_[count_]);
    size_ += next.access->size;
    receives_.push_back(*receives.pop_front());
  }
  return size_;
}

bool SharedRead::is_worth_sharing(bool polls, bool sleeps) noexcept {
  if (size_ >= kLeastRungFor) return !sleeps;
  if (size_ < kLeastShared || !polls) return false;
  return rest_ == 0 || (--rest_, false);
}

auto SharedRead::read(size_t offset, size_t size) noexcept -> Result {
  return read_all(memory_, {extents_.data(), count_}, offset, size);
}

void SharedRead::copy_alone() noexcept { failed_ = read(0, size_) != Result::kDone; }

void SharedRead::offer() noexcept {
  static_assert(rdm::kMaxMessage / kLongestPiece < UINT32_MAX / 2);
  piece_size_ = std::min(whole_lines((size_ + 1) / 2), kLongestPiece);
  pieces_ = static_cast<uint32_t>((size_ + piece_size_ - 1) / piece_size_);
  own_.piece_size = piece_size_;
  std::copy_n(extents_.begin(), count_, own_.extents.begin());
  if (count_ < kMostExtents) own_.extents[count_].length = 0;
  own_.helped.store(0, std::memory_order_relaxed);
  own_.ticket.store({1, pieces_}, std::memory_order_release);
}

// The first piece is ours from the start.
void SharedRead::copy_own_share() noexcept {
  uint32_t done = 0;
  do {
    const size_t offset = done++ * piece_size_;
    failed_ = read(offset, std::min(piece_size_, size_ - offset)) != Result::kDone;
  } while (!failed_ && done < pieces_ && take_piece(own_, End::kFront));
  left_to_sender_ = pieces_ - (failed_ ? std::min(pieces_, own_.ticket.exchange({}).back) : done);
  rest_ = left_to_sender_ == 0 ? next_rest_ : 0;
  next_rest_ = left_to_sender_ == 0 ? std::min(2 * rest_ + 1, kLongestRest) : 0;
}

bool SharedRead::try_finish() noexcept {
  if (left_to_sender_ != 0) {
    const uint64_t helped = own_.helped.load(std::memory_order_acquire);
    if (helped % kSpoiled < left_to_sender_) return false;
    failed_ = failed_ || helped >= kSpoiled;
  }
  if (!failed_) return true;
  for (Context& receive : receives_) receive.status = read_alone(receive);
  return true;
}

Status SharedRead::read_alone(const Context& receive) noexcept {
  count_ = cut_into_extents(receive, extents_.data());
  const Result result = read(0, receive.access->size);
  if (result == Result::kDone) return Status::kOk;
  return result == Result::kFault ? Status::kFault : Status::kNotSupported;
}

struct Helper::Exposed final : Attachment {
  Exposed(Helper& owner, const Context& exposed, uint32_t name) noexcept
      : helper(&owner), send(exposed), key(name) {}
  ~Exposed() override {
    if (helper != nullptr) helper->by_key_.erase(key);
  }

  Helper* helper;
  const Context& send;
  uint32_t key;
};

Helper::~Helper() {
  by_key_.for_each([](Exposed& exposed) { exposed.helper = nullptr; });
}

uint64_t Helper::expose(Context& send) {
  while (by_key_.find(++last_key_) != nullptr) {
  }
  auto exposed = std::make_unique<Exposed>(*this, send, last_key_);
  by_key_.insert(last_key_, *exposed);
  send.attachment = std::move(exposed);
  return last_key_;
}

bool Helper::is_exposed(const Extent& extent) const noexcept {
  const Exposed* exposed = by_key_.find(static_cast<uint32_t>(extent.key));
  return exposed != nullptr && std::ranges::any_of(exposed->send.iovs(), [&](const iovec& buffer) {
           const uint64_t offset = extent.source - reinterpret_cast<uintptr_t>(buffer.iov_base);
           return offset <= buffer.iov_len && extent.length <= buffer.iov_len - offset;
         });
}

// The receiver leaves the description alone while a piece is ours.
bool Helper::copy_piece(uint32_t index) noexcept {
  std::array<Extent, kMostExtents> extents;
  size_t count = 0;
  for (; count < kMostExtents && (extents[count] = read_once(peer_.extents[count])).length != 0;
       ++count) {
    if (!is_exposed(extents[count])) return false;
  }
  const size_t size = read_once(peer_.piece_size);
  const Stretch piece({extents.data(), count}, index * size, size);
  return piece.count != 0 && size <= PeerMemory::kLongestCopy &&
         memory_.write(piece.sinks(), piece.sources(), piece.size, PeerMemory::kReceives,
                       [] { return true; }) == Result::kDone;
}

// A receiver that renews its ticket for ever does not keep us from other peers.
bool Helper::help() noexcept {
  if (!memory_.is_permitted()) return false;
  std::optional<uint32_t> piece = take_piece(peer_, End::kBack);
  const bool in_time = piece.has_value();
  for (uint32_t most = piece.value_or(0); piece; --most) {
    const bool done = copy_piece(*piece);
    peer_.helped += done ? 1 : kSpoiled + 1;
    piece = done && most > 1 ? take_piece(peer_, End::kBack) : std::nullopt;
  }
  return in_time;
}

}  // namespace weft::shm
