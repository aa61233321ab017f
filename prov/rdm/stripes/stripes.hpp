#pragma once

#include "prov/rdm/stripes/paths.hpp"

namespace weft::rdm {

// Moves the start of a large read or write in pieces, over a main link and its side links. Whatever
// then remains is left to the operation's own protocol and the main link: the end of an RMA, so
// that its last byte still lands last, and all from the first piece that has failed.
//
// It lasts from a main link's first side link until the main link has closed, which is after them.
class Stripes {
 public:
  Stripes(Channel& channel, Link& main, Scheduler& scheduler, Scheduler::Task& task) noexcept
      : paths_(channel, main, scheduler, task) {}

  Paths& paths() noexcept { return paths_; }

  // These three give an operation pieces. When it has none left, end() sets its Access's `posted`
  // to the number of bytes that have moved.
  //
  // The first is for a receive whose RTS had a head, after each poll. The second adds one that ends
  // when all earlier work of the main link has been carried out. The third is for RMA.
  void read_offered(Held& held, Context& receive) noexcept;
  void add_barrier(Held& held, Context& operation) noexcept;
  void cut_up(Held& held, Context& operation) noexcept;
  static void end(Context& operation) noexcept;
  // Whether a side link would have a share in this RMA.
  bool would_cut(const Context& operation) noexcept { return plan(operation).shares.count != 0; }

  // Posts the pieces that are due, and returns whether none is left.
  bool flush() noexcept;
  void on_tick() noexcept;

  void on_completed(Held& held, Context& piece, bool done) noexcept;
  // These ignore a link that is not one of its own. The first returns false for a malformed packet.
  bool on_offer(const Link& from, const Header& header, Bytes payload);
  void on_broken(const Link& link) noexcept;
  void on_closed_by_peer(uint32_t name) noexcept;
  void on_closed(Held& held, const Link& link) noexcept;

  // Closes one side link that has broken, and returns its name. The channel has to be polled.
  std::optional<uint32_t> close_broken_side() noexcept;
  void close_sides() noexcept;

 private:
  // What a piece posts next.
  enum class Step : uint8_t { kData, kConfirmation };

  Cut plan(const Context& operation) noexcept;
  void add_piece(Held& held, Path& path, Context& whole, size_t size,
                 const Access& remote) noexcept;
  bool take_offer(Held& held, Path& side, Context& receive) noexcept;
  bool post(Path& path, Context& piece) noexcept;

  Paths paths_;
};

}  // namespace weft::rdm
