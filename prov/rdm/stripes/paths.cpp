#include "prov/rdm/stripes/paths.hpp"

#include "core/log.hpp"
#include "prov/rdm/operation.hpp"

namespace weft::rdm {

Path* Paths::find(const Link& link) noexcept {
  if (&link == &main_.link) return &main_;
  const auto found =
      std::ranges::find_if(sides_, [&](const Path& side) { return &side.link == &link; });
  return found != sides_.end() ? &*found : nullptr;
}

// Returns whether the main link is farther than those. Only a runtime can tell where memory is.
bool Paths::keep_nearest(const Context& whole, Cut& cut) const noexcept {
  hmem::Region* region = whole.region_of(slice(whole.iovs(), 0, 1).items[0]);
  if (region == nullptr || whole.device->means() == hmem::Means::kNic) return false;
  bool spares_main = false;
  static_cast<void>(attempt([&] {
    const auto distance = [&](const Path& path) { return path.link.distance_to(*region); };
    unsigned least = distance(main_);
    for (const Cut::Share& share : cut.shares.all()) least = std::min(least, distance(*share.path));
    SmallVector<Cut::Share> nearest;
    for (const Cut::Share& share : cut.shares.all()) {
      if (distance(*share.path) == least) nearest.push(share);
    }
    cut.shares = nearest;
    spares_main = distance(main_) > least;
  }));
  return spares_main;
}

// The slowest link goes without until each share is worth its cost. The main link always has a
// head.
void Paths::share_out(size_t size, bool spares_main, Cut& cut) const noexcept {
  const auto speed = [](const Cut::Share& share) { return share.path->link.limits().speed; };
  const LinkLimits& main = main_.link.limits();
  SmallVector<Cut::Share>& shares = cut.shares;
  std::sort(shares.items.begin(), shares.items.begin() + shares.count,
            [&](const Cut::Share& a, const Cut::Share& b) { return speed(a) > speed(b); });
  for (; shares.count != 0; --shares.count) {
    size_t total = spares_main ? 0 : main.speed;
    for (const Cut::Share& share : shares.all()) total += speed(share);
    cut.head = size;
    for (Cut::Share& share : std::span(shares.items.data(), shares.count)) {
      share.size = (size - (spares_main ? main.eager_size : 0)) * speed(share) / total /
                   kCacheLine * kCacheLine;
      cut.head -= share.size;
    }
    if (shares.all().back().size >= main.least_stripe) return;
  }
  cut.head = size;
}

// A piece at the start keeps the whole's buffers as they are, so that their descriptors still fit.
Context* Paths::make_piece(Held& held, Path& path, Context& whole, size_t offset, size_t size,
                           const Access* remote) noexcept {
  const SmallVector<iovec> part = slice(whole.iovs(), offset, size);
  const Transfer transfer{
      .iovs = offset == 0 ? whole.iovs() : part.all(),
      .flags = whole.flags & (FI_SEND | FI_RECV | FI_READ | FI_WRITE | kProcessLevels),
      .tag = offset};
  Context* piece = nullptr;
  if (attempt([&] {
        std::unique_ptr<hmem::Buffers> device = whole.device ? whole.device->clone() : nullptr;
        piece = remote != nullptr ? &held.alloc_context(transfer, *remote)
                                  : &held.alloc_context(transfer);
        piece->device = std::move(device);
      }) != Status::kOk) {
    return nullptr;
  }
  if (offset == 0 && remote != nullptr) piece->access->descriptors = whole.access->descriptors;
  piece->kind = OpKind::kPiece;
  piece->whole = &whole;
  piece->source = &path;
  ++whole.pieces;
  ++path.pieces;
  if (pieces_++ == 0) channel_.watch_side_links(true);
  return piece;
}

void Paths::free_piece(Held& held, Context& piece) noexcept {
  --std::exchange(piece.whole, nullptr)->pieces;
  --path_of(piece).pieces;
  held.free_context(piece);
  if (--pieces_ == 0) channel_.watch_side_links(false);
  scheduler_.add(task_);
}

bool Paths::check(Path& path, Status status) noexcept {
  if (status == Status::kOk || status == Status::kAgain) return status == Status::kOk;
  if (path.state != Path::State::kUp) return false;
  path.state = Path::State::kBroken;
  if (&path == &main_) main_status_ = status;
  scheduler_.add_and_wake(task_);
  return false;
}

}  // namespace weft::rdm
