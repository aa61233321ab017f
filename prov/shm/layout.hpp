#pragma once

#include <atomic>

#include "prov/rdm/channel.hpp"
#include "util/cache_line.hpp"

// What the shared-memory channel keeps in shared memory. Everything starts as zeros, and a page
// that is never touched costs nothing. A peer can write any of it at any time, so each value is
// read once, and checked. Any change needs a new rdm::kWireVersion.

namespace weft::shm {

// Some CPUs fetch lines in pairs, so what different processes write lies this far apart.
inline constexpr size_t kApart = 2 * kCacheLine;

// One for each channel, mapped by all of its peers.
struct Doorbell {
  // Past this many links, they share bits.
  static constexpr uint32_t kBits = 63;

  std::atomic<uint64_t> rung;
  std::atomic<uint32_t> armed;  // its owner may be asleep, and needs a kick too
};

// One region of a domain, in the table that all of its peers map. `key` is zero while it is free.
struct KeyEntry {
  std::atomic<uint64_t> key;
  std::atomic<uint64_t> address;
  std::atomic<uint64_t> length;
  std::atomic<uint64_t> rights;  // FI_REMOTE_READ and FI_REMOTE_WRITE
};

// Bytes that are contiguous in both processes.
struct Extent {
  uint64_t source;  // in the sender
  uint64_t sink;    // in the receiver
  uint64_t length;
  uint64_t key;  // of the send
};
inline constexpr size_t kMostExtents = 16;

// The pieces of a shared read that neither side has taken yet.
struct alignas(8) Ticket {
  uint32_t front;
  uint32_t back;
};

// One end of a link. That end writes it, unless a comment says otherwise.
struct Lane {
  enum State : uint32_t { kAbsent, kOpen, kClosed };

  // The peer reads this line for every packet, and it rarely changes.
  alignas(kApart) std::atomic<uint32_t> polls;  // it reads the peer's ring without being rung for
  std::atomic<State> state;
  std::atomic<uint32_t> has_forgotten;  // it has ended the association, and lives on
  std::atomic<uint32_t> has_spilled;    // ever
  std::atomic<uint32_t> hands_over;     // it has sent a handover
  std::atomic<uint32_t> staged;         // how many pieces it has put in its Stage

  alignas(kApart) std::atomic<uint64_t> consumed;  // a Position in the peer's ring
  std::atomic<uint64_t> consumed_spill;
  std::atomic<uint32_t> peer_wants_room;  // set by the peer
  std::atomic<uint32_t> kicked;           // set by the peer: a kick is on its way
  std::atomic<uint32_t> served;           // how many of the peer's staged pieces
  std::atomic<uint32_t> attends;  // its service thread will look for more of those by itself

  // The write into the peer that it is about to make. See PeerMemory.
  alignas(kApart) std::atomic<uint64_t> writing;
  std::array<iovec, kMostExtents> write_to;

  // The read that it has asked the peer to share. The peer changes the first two as well.
  alignas(kApart) std::atomic<Ticket> ticket;
  std::atomic<uint64_t> helped;
  uint64_t piece_size;
  std::array<Extent, kMostExtents> extents;
};

// RMA that the target's process carries out. See Stager.
struct Stage {
  static constexpr uint32_t kPieces = 64;
  static constexpr uint32_t kBytes = 124 << 10;

  struct Piece {
    Segment target;
    uint32_t offset;  // in `data`
    uint32_t writes;
  };

  alignas(kApart) std::array<Piece, kPieces> pieces;
  alignas(kApart) std::array<std::byte, kBytes> data;
};

// A ring is a row of records, each of which starts a cache line. A record's first word is its mark,
// which is written last: the lap's name in the upper half, and a size in the lower. A packet of
// that size follows, so one with up to 32 bytes of payload takes one line.
struct Record {
  // These sizes are no packet's.
  enum Control : uint32_t {
    kWrap,     // the next record starts the ring, and the next lap
    kHelp,     // Lane::ticket has pieces
    kFollows,  // a packet of that kind is next, and the word after the mark is its turn
  };

  // Data is unlikely to look like it, and so seldom has to be wiped.
  static constexpr uint64_t kFirstLap = uint64_t{0x9E3779B1} << 32;
  static constexpr uint64_t kLap = uint64_t{1} << 32;

  // Where a packet starts. A long payload starts a line, which is quicker to copy.
  static constexpr size_t kAligned = 256;
  static constexpr size_t offset_of(size_t size) noexcept {
    return size < kAligned ? 8 : kCacheLine - sizeof(rdm::Header);
  }
  static constexpr size_t span_of(size_t size) noexcept {
    return whole_lines(offset_of(size) + size);
  }
  static std::atomic_ref<uint64_t> mark_at(std::byte* record) noexcept {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(record));
  }
};

// The number of laps in the upper half, and an offset in the lower.
using Position = uint64_t;

// Where a ring lies in this process.
struct RingPlace {
  std::byte* start;
  std::byte* small_end;
  std::byte* end;
  size_t largest_payload;
};

// The largest payloads of a link's packets. A long one needs a large ring.
struct PacketSizes {
  uint32_t eager;
  uint32_t longest;
};

// A link's segment has one of these halves for each end: a lane, its ring, its spill and its stage.
// A ring uses only its small part until a RingBudget lets it grow.
struct Half {
  static constexpr size_t kPage = 4096;
  static constexpr size_t kLeastSmall = 3 * kPage;
  static constexpr size_t kLeastLarge = 64 * kPage;
  static constexpr size_t kLeastSpill = 264 * kPage;  // the usual credits, at the usual eager size

  explicit Half(PacketSizes sizes) noexcept
      : largest_payload(sizes.longest),
        small_end(std::max(kLeastSmall, pages(sizeof(Lane) + span_of(sizes.eager) + kCacheLine))),
        large_end(std::max(kLeastLarge, pages(sizeof(Lane) + 3 * span_of(sizes.longest)))),
        spill_end(large_end + std::max(kLeastSpill, pages(3 * span_of(sizes.eager)))),
        size(spill_end + pages(sizeof(Stage))) {}

  static size_t pages(size_t bytes) noexcept { return (bytes + kPage - 1) & -kPage; }
  static size_t span_of(size_t payload) noexcept {
    return Record::span_of(sizeof(rdm::Header) + payload);
  }

  size_t largest_payload;
  // Where the parts end, from the start of the lane.
  size_t small_end;
  size_t large_end;
  size_t spill_end;
  size_t size;
};

}  // namespace weft::shm
