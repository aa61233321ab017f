#include "tests/faults/player.hpp"

#include <sched.h>

namespace weft::faults {
namespace {

// The tag's low bits vary, and receives may ignore them. The next two give the range of sizes.
constexpr uint64_t kTagsOfOneSize = 4;
constexpr uint64_t kMediumTag = 0x10;
constexpr uint64_t kLargeTag = 0x20;
constexpr size_t kInjectSize = 192;
constexpr std::array<uint64_t, 8> kLevels{FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE,
                                          FI_MATCH_COMPLETE};

}  // namespace

Player::Player(Node& node, Board& board, size_t journal, uint64_t seed)
    : node_(node),
      board_(board),
      number_(journal),
      journal_(board.journals[journal]),
      random_(seed) {}

Ticket Player::post(Operation operation) {
  const size_t index = journal_.size;
  if (operation.data == 0) operation.data = MessageId{board_.round, number_, index}.data();
  journal_.entries.at(index) = {operation};
  journal_.size = index + 1;
  const Ticket ticket = node_.post(operation);
  first_ = ticket - index;
  return ticket;
}

void Player::cancel(Ticket ticket) {
  journal_.entries[ticket - first_].cancelled = true;
  node_.ledger.cancel(node_.ep, ticket);
}

size_t Player::most_bytes(uint64_t tag) const {
  return tag >= kLargeTag ? board_.largest : tag >= kMediumTag ? 10000 : 256;
}

Operation Player::pick_envelope(Kind kind) {
  const uint64_t luck = below(200);
  const uint64_t range = luck == 0 ? kLargeTag : luck < 8 ? kMediumTag : 0;
  const bool tagged = luck < 160;
  const uint64_t tag = tagged ? range + below(kTagsOfOneSize) : 0;
  return {kind, below(kSeats), most_bytes(tag), tag, 0, 0, 0, tagged};
}

void Player::send() {
  Operation message = pick_envelope(Kind::kSend);
  message.size = below(message.size + 1);
  if (message.size <= kInjectSize && below(3) == 0) {
    message.kind = Kind::kInject;
  } else {
    message.flags = kLevels[below(kLevels.size())];
  }
  post(message);
}

void Player::receive() {
  Operation wanted = pick_envelope(Kind::kReceive);
  if (below(2) == 0) wanted.peer = FI_ADDR_UNSPEC;
  if (wanted.tagged && below(2) == 0) wanted.ignore = below(kTagsOfOneSize);
  if (below(32) == 0) wanted.size = below(wanted.size);
  post(wanted);
}

// A stripe starts with a counter. The rest is written once in a round, and read straight back.
void Player::access() {
  const size_t seat = below(kSeats);
  const Board::Seat& target = board_.seats[seat];
  Window stripe = Window{target.address, target.key}.at(journal_.seat * kStripe);
  if (journal_.faulty && below(20) == 0) stripe.address += kBadOffset;
  const size_t size = below(below(20) == 0 ? board_.largest / 5 : 200);
  const size_t half = kStripe / 2;  // a replacement keeps off what its predecessor wrote
  if (below(2) == 0 || written_[seat] + size + 8 > half) {
    post({.kind = Kind::kAdd, .peer = seat, .window = stripe});
    return;
  }
  const Window place = stripe.at(8 + written_[seat] + (number_ == kSeats ? half : 0));
  written_[seat] += size;
  Operation write{Kind::kWrite, seat, size, 0, 0, random_() | 1, 0, false, place};
  post(write);
  write.kind = Kind::kRead;
  post(write);
}

void Player::cancel_any() {
  const size_t size = journal_.size;
  if (size == 0) return;
  const size_t index = size - 1 - below(std::min<size_t>(size, 50));
  const Kind kind = journal_.entries[index].operation.kind;
  if (kind == Kind::kSend || kind == Kind::kReceive) cancel(first_ + index);
}

// In some rounds messages run ahead of receives, and in others behind.
void Player::act_at_random() {
  const uint64_t sends = 30 + below(35);
  const uint64_t pace = 1 + below(60);
  while (journal_.size < kOperationsInRound) {
    const uint64_t luck = below(100);
    luck < sends ? send() : luck < 90 ? receive() : luck < 96 ? access() : cancel_any();
    if (below(pace) == 0) node_.drive();
    if (below(200) == 0) sched_yield();
  }
}

void Player::reach_everyone() {
  for (size_t seat = 0; seat < kSeats; ++seat) {
    const Operation last{Kind::kSend, seat, 0, 0, FI_DELIVERY_COMPLETE};
    for (int failures = 0; !node_.wait(post(last)).good(); ++failures) {
      expect(failures < 10, "a live peer can be reached");
    }
  }
}

void Player::receive_the_rest() {
  while (node_.drive()) {
  }
  for (size_t i = 0; i < journal_.size; ++i) {
    Entry& entry = journal_.entries[i];
    if (entry.operation.kind != Kind::kReceive || node_.ledger[first_ + i].ended) continue;
    entry.in_vain = !entry.cancelled;
    cancel(first_ + i);
  }
  for (const uint64_t range : {uint64_t{0}, kMediumTag, kLargeTag, UINT64_MAX}) {
    const bool tagged = range != UINT64_MAX;
    const uint64_t tag = tagged ? range : 0;
    const Operation any{
        Kind::kReceive, FI_ADDR_UNSPEC, most_bytes(tag), tag, 0, 0, tagged ? kTagsOfOneSize - 1 : 0,
        tagged};
    for (bool more = true; more;) {
      const Ticket ticket = post(any);
      cancel(ticket);
      more = node_.wait(ticket).data != 0;
    }
  }
}

void Player::record_outcomes() {
  node_.wait_for_all();
  for (size_t i = 0; i < journal_.size; ++i) journal_.entries[i].outcome = node_.ledger[first_ + i];
  node_.ledger.forget();
}

}  // namespace weft::faults
