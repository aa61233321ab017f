#pragma once

#include <deque>
#include <list>

#include "core/progress.hpp"
#include "prov/rdm/channel.hpp"
#include "prov/rdm/scheduler.hpp"

namespace weft::rdm {

// A part of a large message, which its sender has exposed on a side link.
struct Offer {
  uint32_t id;
  size_t offset;
  Rts keys;
};

// A link, with the pieces that it has been given and has not taken.
struct Path {
  enum class State : uint8_t { kUp, kBroken, kClosing };

  explicit Path(Link& over) noexcept : link(over) {}
  bool is_up() const noexcept { return state == State::kUp && !link.is_breaking(); }

  Link& link;
  State state = State::kUp;
  uint32_t pieces = 0;  // with those that it has taken
  List<Context> due;
  List<Context> exposed;
  std::deque<Offer> offers;  // the peer's
};

// Which side link moves what. The main link has the head, and the shares follow it in order.
struct Cut {
  struct Share {
    Path* path;
    size_t size;
  };

  size_t head = 0;
  SmallVector<Share> shares;
};

// A main link and its side links. A piece is an operation of its own, which moves a part of its
// `whole` on one of them, from the offset in its `tag`.
class Paths {
 public:
  Paths(Channel& channel, Link& main, Scheduler& scheduler, Scheduler::Task& task) noexcept
      : channel_(channel), main_(main), scheduler_(scheduler), task_(task) {}

  Path& main() noexcept { return main_; }
  std::list<Path>& sides() noexcept { return sides_; }
  // Null unless it is one of these.
  Path* find(const Link& link) noexcept;

  // Shares the bytes by speed, among the main link and those of our own side links that `suits`.
  // For device memory only the nearest to its GPU count.
  template <class Predicate>
  Cut cut(const Context& whole, size_t size, Predicate suits) noexcept {
    Cut cut;
    for (Path& side : sides_) {
      if (cut.shares.count < kMostSideLinks && side.link.limits().side == Side::kOurs &&
          side.is_up() && suits(side)) {
        cut.shares.push({&side, 0});
      }
    }
    const bool spares_main = whole.device && keep_nearest(whole, cut);
    share_out(size, spares_main, cut);
    return cut;
  }

  // Null if memory has run out. The piece has an Access if `remote` is given.
  Context* make_piece(Held& held, Path& path, Context& whole, size_t offset, size_t size,
                      const Access* remote) noexcept;
  static Path& path_of(const Context& piece) noexcept {
    return *static_cast<Path*>(const_cast<void*>(piece.source));
  }
  void free_piece(Held& held, Context& piece) noexcept;

  // Has the channel take what the side links have brought, so that it does not fill their buffers.
  void look_at_sides() noexcept {
    channel_.watch_side_links(true), channel_.watch_side_links(false);
  }

  // Takes the answer of a call to the path's link, records a break, and returns whether it was kOk.
  bool check(Path& path, Status status) noexcept;
  // The first reason for which the main link has to be given up, or kOk.
  Status main_status() const noexcept { return main_status_; }

 private:
  bool keep_nearest(const Context& whole, Cut& cut) const noexcept;
  void share_out(size_t size, bool spares_main, Cut& cut) const noexcept;

  Channel& channel_;
  Path main_;
  Scheduler& scheduler_;
  Scheduler::Task& task_;
  std::list<Path> sides_;
  size_t pieces_ = 0;
  Status main_status_ = Status::kOk;
};

}  // namespace weft::rdm
