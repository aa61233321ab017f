#include "prov/shm/stager.hpp"

namespace weft::shm {

// An empty stage starts over, so that small operations touch only its first page.
std::optional<uint32_t> Stager::find_room(uint32_t size) noexcept {
  if (pieces_.empty()) return 0;
  if (pieces_.full()) return std::nullopt;
  const uint32_t oldest = pieces_.front().offset;
  const bool wrapped = next_offset_ <= oldest;
  if (next_offset_ + size <= (wrapped ? oldest : Stage::kBytes)) return next_offset_;
  return !wrapped && size <= oldest ? std::optional<uint32_t>(0) : std::nullopt;
}

size_t Stager::post(Context& operation, bool writes) noexcept {
  KeptAccess& access = *operation.access;
  Segment target = access.remote_from(access.posted);
  const auto size = static_cast<uint32_t>(std::min<uint64_t>(target.length, Stage::kBytes / 4));
  const std::optional<uint32_t> offset = find_room(size);
  if (!offset) return 0;
  target.length = size;
  if (writes) gather(&stage_.data[*offset], slice(operation.iovs(), access.posted, size).all());
  stage_.pieces[posted_ % Stage::kPieces] = {target, *offset, writes};
  pieces_.push() = {writes ? nullptr : &operation, access.posted, *offset, size};
  next_offset_ = *offset + static_cast<uint32_t>(whole_lines(size));
  own_.staged = ++posted_;
  return size;
}

void Stager::disown(const Context& operation) noexcept {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (pieces_[i].read == &operation) pieces_[i].read = nullptr;
  }
}

bool Stager::collect() noexcept {
  const size_t left = posted_ - target_.served.load(std::memory_order_acquire);
  if (left >= pieces_.size()) return false;
  for (; pieces_.size() > left; pieces_.pop()) {
    const auto [read, from, offset, size] = pieces_.front();
    if (read != nullptr && read->access->staged != nullptr)
      scatter(slice(read->iovs(), from, size).all(), {&stage_.data[offset], size});
  }
  return true;
}

void serve_stage(Stage& stage, const KeyTable& keys, uint32_t served, uint32_t posted) noexcept {
  if (posted - served > Stage::kPieces) return;
  for (; served != posted; ++served) {
    const Stage::Piece piece = read_once(stage.pieces[served % Stage::kPieces]);
    if (piece.offset > Stage::kBytes || piece.target.length > Stage::kBytes - piece.offset)
      continue;
    std::byte* staged = stage.data.data() + piece.offset;
    std::byte* region =
        keys.reach(piece.target, piece.writes != 0 ? FI_REMOTE_WRITE : FI_REMOTE_READ);
    if (region == nullptr) continue;
    piece.writes != 0 ? copy_bytes(region, staged, piece.target.length)
                      : copy_bytes(staged, region, piece.target.length);
  }
}

}  // namespace weft::shm
