#pragma once

#include "prov/shm/peer_memory.hpp"
#include "util/id_map.hpp"

// Large messages are copied once, by the kernel, and by both processes if the sender happens to be
// polling. The receiver cuts some messages into pieces, and takes those from the front while the
// sender takes them from the back. So it never waits for help to begin.

namespace weft::shm {

// The receiver's side.
class SharedRead {
 public:
  SharedRead(PeerMemory& memory, Lane& own) noexcept : memory_(memory), own_(own) {}

  // Moves receives from the front of the list into a new read, and returns its size.
  size_t begin(List<Context>& receives) noexcept;
  // Whether asking for help is likely to pay. `polls` and `sleeps` are what the sender does.
  bool is_worth_sharing(bool polls, bool sleeps) noexcept;
  // One of these follows. The sender is to be invited between offer() and copy_own_share().
  void copy_alone() noexcept;
  void offer() noexcept;
  void copy_own_share() noexcept;

  // Gives each receive its status, unless the sender is still at a piece. Those that the kernel
  // would not copy get FI_EOPNOTSUPP.
  bool try_finish() noexcept;
  List<Context>& receives() noexcept { return receives_; }

 private:
  PeerMemory::Result read(size_t offset, size_t size) noexcept;
  Status read_alone(const Context& receive) noexcept;

  PeerMemory& memory_;
  Lane& own_;
  List<Context> receives_;
  std::array<Extent, kMostExtents> extents_;
  size_t count_ = 0;
  size_t size_ = 0;
  size_t piece_size_ = 0;
  uint32_t pieces_ = 0;
  uint32_t left_to_sender_ = 0;
  bool failed_ = false;
  uint32_t rest_ = 0;  // short reads to go before the next invitation
  uint32_t next_rest_ = 0;
};

// The sender's side.
class Helper {
 public:
  Helper(PeerMemory& memory, Lane& peer) noexcept : memory_(memory), peer_(peer) {}
  Helper(const Helper&) = delete;
  ~Helper();

  // Returns the send's key. It can be helped with until its attachment is reset.
  uint64_t expose(Context& send);
  // For a Record::kHelp. Returns whether it was in time for any piece.
  bool help() noexcept;

 private:
  struct Exposed;

  bool is_exposed(const Extent& extent) const noexcept;
  bool copy_piece(uint32_t index) noexcept;

  PeerMemory& memory_;
  Lane& peer_;
  IdMap<Exposed> by_key_;
  uint32_t last_key_ = 0;
};

}  // namespace weft::shm
