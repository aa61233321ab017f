#include "prov/rdm/stripes/stripes.hpp"

namespace weft::rdm {
namespace {

constexpr size_t kEndOfRma = kCacheLine;

Access part_of(const Access& whole, size_t offset, size_t size) noexcept {
  Access part{.size = size};
  for (size_t lacking = size; lacking != 0;)
    part.add_remote(whole.remote_from(offset + size - lacking), lacking);
  return part;
}

void note_miss(Context& whole, size_t offset) noexcept {
  whole.access->first_missed = std::min(whole.access->first_missed, offset);
}

}  // namespace

// The piece starts where the one before it ended.
void Stripes::add_piece(Held& held, Path& path, Context& whole, size_t size,
                        const Access& remote) noexcept {
  const size_t offset = std::exchange(whole.access->posted, whole.access->posted + size);
  Context* piece = paths_.make_piece(held, path, whole, offset, size, &remote);
  if (piece != nullptr && (size == 0 || path.link.pin(*piece))) {
    piece->state = static_cast<uint8_t>(size != 0 ? Step::kData : Step::kConfirmation);
    return path.due.push_back(*piece);
  }
  if (piece != nullptr) paths_.free_piece(held, *piece);
  note_miss(whole, offset);
}

// It waits for an offer only while another piece is under way.
void Stripes::read_offered(Held& held, Context& receive) noexcept {
  const KeptAccess& access = *receive.access;
  if (access.posted == 0)
    add_piece(held, paths_.main(), receive, access.head, part_of(access, 0, access.head));
  while (receive.pieces <= kMostSideLinks &&
         access.posted < std::min(access.size, access.first_missed) &&
         std::ranges::any_of(paths_.sides(),
                             [&](Path& side) { return take_offer(held, side, receive); })) {
  }
}

bool Stripes::take_offer(Held& held, Path& side, Context& receive) noexcept {
  const KeptAccess& access = *receive.access;
  const auto offer = std::ranges::find_if(side.offers, [&](const Offer& one) {
    return one.id == receive.id && one.offset == access.posted;
  });
  if (offer == side.offers.end()) return false;
  Access remote{.size = std::min(offer->keys.length, access.size - access.posted)};
  size_t lacking = remote.size;
  for (const Segment& segment : offer->keys.segments) remote.add_remote(segment, lacking);
  side.offers.erase(offer);
  if (!side.is_up() || remote.size <= side.link.limits().eager_size) return false;
  add_piece(held, side, receive, remote.size, remote);
  return true;
}

void Stripes::add_barrier(Held& held, Context& operation) noexcept {
  add_piece(held, paths_.main(), operation, 0, {});
}

Cut Stripes::plan(const Context& operation) noexcept {
  return paths_.cut(operation, operation.access->size - kEndOfRma,
                    [&](const Path& side) { return side.link.knows_keys(*operation.access); });
}

void Stripes::cut_up(Held& held, Context& operation) noexcept {
  const KeptAccess& access = *operation.access;
  const Cut cut = plan(operation);
  if (cut.shares.count == 0 || access.first_missed == 0) return;
  add_piece(held, paths_.main(), operation, cut.head, part_of(access, 0, cut.head));
  for (const auto& [side, size] : cut.shares.all()) {
    if (access.posted <= access.first_missed)
      add_piece(held, *side, operation, size, part_of(access, access.posted, size));
  }
}

void Stripes::end(Context& operation) noexcept {
  KeptAccess& access = *operation.access;
  access.posted = std::min(access.posted, access.first_missed);
}

// What follows a write may come through another device, so it has to be in the peer's memory.
bool Stripes::post(Path& path, Context& piece) noexcept {
  if (static_cast<Step>(piece.state) == Step::kData) {
    if ((piece.flags & FI_WRITE) == 0) return paths_.check(path, path.link.read(piece));
    if (!paths_.check(path, path.link.write(piece, false))) return false;
    piece.state = static_cast<uint8_t>(Step::kConfirmation);
  }
  return paths_.check(path, path.link.confirm(piece));
}

bool Stripes::flush() noexcept {
  const auto flush_path = [this](Path& path) {
    while (Context* piece = path.state == Path::State::kUp ? path.due.pop_front() : nullptr) {
      if (!post(path, *piece)) return path.due.push_front(*piece), false;
    }
    return true;
  };
  bool done = true;
  for (Path& side : paths_.sides()) done = flush_path(side) && done;
  return flush_path(paths_.main()) && done;
}

void Stripes::on_tick() noexcept {
  for (Path& side : paths_.sides()) {
    if (side.pieces != 0 && side.state == Path::State::kUp)
      paths_.check(side, side.link.keep_alive(false));
  }
}

// A write that has failed might yet land, after a later one. Only a new main link rules that out,
// as the peer ends the old one's side links before it accepts.
void Stripes::on_completed(Held& held, Context& piece, bool done) noexcept {
  if ((piece.flags & FI_SEND) == 0 && (!done || piece.status != Status::kOk))
    note_miss(*piece.whole, piece.tag);
  if ((piece.flags & FI_WRITE) != 0 && !done && &Paths::path_of(piece) != &paths_.main())
    paths_.check(paths_.main(), Status::kConnectionReset);
  paths_.free_piece(held, piece);
}

// One that comes after its message has ended is never taken, and so the oldest make way.
bool Stripes::on_offer(const Link& from, const Header& header, Bytes payload) {
  const std::optional<Rts> keys = Rts::parse(payload);
  if (header.op != Op::kOffer || !keys) return false;
  Path* side = paths_.find(from);
  if (side == nullptr) return true;
  if (side->offers.size() == from.limits().receive_credits) side->offers.pop_front();
  side->offers.push_back({header.id, header.tag, *keys});
  return true;
}

void Stripes::on_broken(const Link& link) noexcept {
  if (Path* side = paths_.find(link)) paths_.check(*side, Status::kConnectionReset);
}

void Stripes::on_closed_by_peer(uint32_t name) noexcept {
  for (Path& side : paths_.sides()) {
    if (side.link.limits().side_name == name) paths_.check(side, Status::kConnectionReset);
  }
}

void Stripes::on_closed(Held& held, const Link& link) noexcept {
  Path* path = paths_.find(link);
  if (path == nullptr) return;
  for (List<Context>* pieces : {&path->due, &path->exposed}) {
    while (Context* piece = pieces->pop_front()) on_completed(held, *piece, false);
  }
  paths_.sides().remove_if([&](const Path& side) { return &side == path; });
}

std::optional<uint32_t> Stripes::close_broken_side() noexcept {
  const auto side = std::ranges::find(paths_.sides(), Path::State::kBroken, &Path::state);
  if (side == paths_.sides().end()) return std::nullopt;
  side->state = Path::State::kClosing;
  side->link.close();
  return side->link.limits().side_name;
}

void Stripes::close_sides() noexcept {
  for (Path& side : paths_.sides()) {
    if (std::exchange(side.state, Path::State::kClosing) != Path::State::kClosing)
      side.link.close();
  }
}

}  // namespace weft::rdm
