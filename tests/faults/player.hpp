#pragma once

#include <random>

#include "tests/faults/journal.hpp"

namespace weft::faults {

// One process's part in a round of the random test. Every player finishes a step before any begins
// the next.
class Player {
 public:
  static constexpr size_t kStripe = 1 << 20;  // each seat's part of every window

  Player(Node& node, Board& board, size_t journal, uint64_t seed);

  void act_at_random();
  // Returns once all that it has sent has arrived, or never will.
  void reach_everyone();
  void receive_the_rest();
  void record_outcomes();

 private:
  uint64_t below(uint64_t bound) { return random_() % bound; }
  Ticket post(Operation operation);
  void cancel(Ticket ticket);
  // What a receive for this tag must have room for.
  size_t most_bytes(uint64_t tag) const;
  Operation pick_envelope(Kind kind);
  void send();
  void receive();
  void access();
  void cancel_any();

  Node& node_;
  Board& board_;
  size_t number_;
  Journal& journal_;
  std::mt19937_64 random_;
  Ticket first_ = 0;
  std::array<size_t, kSeats> written_{};
};

}  // namespace weft::faults
