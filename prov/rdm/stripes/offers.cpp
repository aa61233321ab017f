#include "prov/rdm/stripes/offers.hpp"

namespace weft::rdm {
namespace {

void make_offer(Held& held, Paths& paths, Path& side, Context& piece) noexcept {
  Exposure exposure;
  const Status status = side.link.expose(piece, exposure);
  if (status == Status::kAgain) return paths.free_piece(held, piece);
  side.exposed.push_back(piece);
  if (!paths.check(side, status) || piece.status != Status::kOk || !exposure.readable) return;
  const iovec list{exposure.segments.items.data(), exposure.segments.count * sizeof(Segment)};
  const Header offer{.op = Op::kOffer, .id = piece.whole->id, .tag = piece.tag};
  paths.check(side, side.link.send({offer, {&list, 1}, list.iov_len}));
}

}  // namespace

// Offers cost no credit. Their sends end only once the receiver has looked for them.
Cut plan_offers(Paths& paths, const Context& send) noexcept {
  return paths.cut(send, send.capacity,
                   [](const Path& side) { return side.pieces < side.link.limits().send_credits; });
}

void make_offers(Held& held, Paths& paths, Context& send, const Cut& cut) noexcept {
  size_t offset = cut.head;
  for (const auto& [side, size] : cut.shares.all()) {
    if (Context* piece = paths.make_piece(held, *side, send, offset, size, nullptr))
      make_offer(held, paths, *side, *piece);
    offset += size;
  }
}

void withdraw_offers(Held& held, Paths& paths, const Context& send) noexcept {
  for (Path& side : paths.sides()) {
    Context* piece = side.exposed.find([&](const Context& one) { return one.whole == &send; });
    if (piece == nullptr || side.state != Path::State::kUp) continue;
    side.exposed.remove(*piece);
    if (!piece->attachment || side.link.try_revoke(*piece)) {
      paths.free_piece(held, *piece);
    } else if (!paths.check(side, side.link.revoke(*piece))) {
      side.exposed.push_front(*piece);
    }
  }
}

}  // namespace weft::rdm
