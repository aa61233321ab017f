#pragma once

#include <array>
#include <atomic>
#include <span>

#include "tests/faults/node.hpp"

// The random test goes in rounds. In each, the players act at random and one is killed and
// replaced; then the rest finish everything, and their journals are compared with the model.
namespace weft::faults {

inline constexpr size_t kSeats = 4;
inline constexpr size_t kOperationsInRound = 2500;  // by each player

inline constexpr uint64_t kBadOffset = uint64_t{1} << 62;

struct Entry {
  // A read or write of nothing goes nowhere.
  bool has_bad_address() const {
    return operation.window.address >= kBadOffset && operation.size != 0;
  }

  Operation operation;  // its `peer` is a seat
  Outcome outcome;
  bool cancelled = false;  // fi_cancel was called
  bool in_vain = false;    // a receive that was still posted when every message had arrived
};

// What one process did in a round. An entry is here before its operation is posted.
struct Journal {
  std::span<const Entry> all() const { return {entries.data(), size}; }

  size_t seat = 0;
  bool faulty = false;  // it has injected faults, and uses bad keys
  bool killed = false;
  std::atomic<size_t> size = 0;
  std::array<Entry, 4 * kOperationsInRound> entries;
};

// A message's CQ data says where to find its entry.
struct MessageId {
  static MessageId from(uint64_t data) { return {data >> 32, data >> 24 & 0xFF, data & 0xFFFFFF}; }
  uint64_t data() const { return round << 32 | journal << 24 | index; }

  uint64_t round;
  uint64_t journal;
  uint64_t index;
};

// In memory that all the processes share.
struct Board {
  struct Seat {
    Address name;
    std::atomic<uint64_t> address;
    std::atomic<uint64_t> key;
  };

  uint64_t round = 0;       // from 1
  size_t largest = kLarge;  // of a message
  std::array<Seat, kSeats> seats{};
  std::array<Journal, kSeats + 1> journals;  // the last is the replacement's
};

// Throws, saying which rule the round has broken.
void check_against_model(const Board& board);

}  // namespace weft::faults
