#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "util/cache_line.hpp"

// What soft0 keeps in shared memory. Every structure is valid when it is all zeros, and pages
// that are never touched cost nothing. A change here needs a new kLayoutVersion.
namespace weft::softverbs {

inline constexpr uint32_t kLayoutVersion = 7;

inline constexpr uint32_t kKeyIndexBits = 18;
inline constexpr uint32_t kKeyGenerationBits = 32 - kKeyIndexBits;
inline constexpr uint32_t kMaxKeys = 1U << kKeyIndexBits;
inline constexpr uint32_t kLeastKeys = 6144;
inline constexpr uint32_t kMaxCqs = 4096;

// One memory region. `key` is zero while the entry is free.
struct KeyEntry {
  std::atomic<uint32_t> key;
  std::atomic<uint32_t> pd;  // for a window, window_owner() of its queue pair
  std::atomic<uint32_t> access;
  std::atomic<uint32_t> copiers;  // peers that may be copying; a killed one stays counted
  std::atomic<uint64_t> address;  // the iova, by which requests name its first byte
  std::atomic<uint64_t> length;
  std::atomic<uint64_t> shift;  // from an iova to where its owner has that byte
};

// Tells a CQ which of its queue pairs need a visit. Past kBits queue pairs, bits are shared.
struct Doorbell {
  static constexpr uint32_t kBits = 64 * 64;

  alignas(kCacheLine) std::atomic<uint64_t> summary;  // one bit for each word
  std::atomic<uint32_t> armed;                        // the owner may be asleep
  alignas(kCacheLine) std::array<std::atomic<uint64_t>, 64> words;

  void ring(uint32_t member) noexcept {
    const uint32_t word = member % kBits / 64;
    words[word].fetch_or(uint64_t{1} << (member % 64));
    summary.fetch_or(uint64_t{1} << word);
  }
};

// One for each process, mapped by all of its peers. Under a file size limit it has fewer keys, and
// the missing entries read as free.
struct NodeSegment {
  static const size_t kLeastSize;

  std::atomic<uint32_t> offline;  // nothing gets in or out, and nobody is told
  std::array<Doorbell, kMaxCqs> doorbells;
  std::array<KeyEntry, kMaxKeys> keys;
};

inline constexpr size_t NodeSegment::kLeastSize =
    offsetof(NodeSegment, keys) + kLeastKeys * sizeof(KeyEntry);

// How many entries a node segment of at most `size` bytes has.
constexpr uint32_t keys_within(size_t size) noexcept {
  const size_t shared = std::clamp(size, NodeSegment::kLeastSize, sizeof(NodeSegment));
  return static_cast<uint32_t>((shared - offsetof(NodeSegment, keys)) / sizeof(KeyEntry));
}

enum class Record : uint8_t {
  kSend,         // a message, or with kMore a part of one
  kWriteNotice,  // the immediate of an RDMA write that has landed
  kStagedWrite,  // RDMA that the target carries out, where the kernel forbids cross-process copies
  kStagedRead,
  kCompareSwap,  // atomics are always the target's work; their Operands follow the range
  kFetchAdd,
};

struct RemoteRange {
  uint64_t address;
  uint64_t length;
  uint32_t key;
};

struct Operands {
  uint64_t compare_or_add;
  uint64_t swap;
};

// A small message and its header share one cache line; a larger payload is in Lane::data.
// The payload of a record other than kSend starts with a RemoteRange.
struct alignas(kCacheLine) Slot {
  static constexpr size_t kPayload = 52;
  enum Flag : uint8_t { kMore = 1, kImmediate = 2, kSolicited = 4, kInvalidate = 8 };

  bool holds(uint32_t position) const noexcept {
    return sequence.load(std::memory_order_acquire) == position + 1;
  }

  std::atomic<uint32_t> sequence;  // the slot's position plus one, written last
  Record record;
  uint8_t flags;
  uint16_t length;
  uint32_t immediate;  // or the key to invalidate
  std::array<std::byte, kPayload> payload;
};
static_assert(sizeof(Slot) == kCacheLine);

// One end of a connection: its state, and the rings that it sends on.
struct Lane {
  static constexpr uint32_t kSlots = 512;
  static constexpr uint32_t kDataBytes = 128 * 1024;
  static constexpr uint32_t kMaxChunk = 16 * 1024;

  // Read by the other end for every message, and rarely written.
  alignas(kCacheLine) std::atomic<uint32_t> down;
  std::atomic<uint32_t> refusal;     // the ibv_wc_status of the record that brought it down
  std::atomic<uint32_t> polled;      // its CQ polls the ring itself and needs no doorbell
  std::atomic<uint32_t> wants_kick;  // its sender waits for room, and nobody is polling
  std::atomic<uint32_t> kicked;      // a wake-up is on the way to its agent
  std::atomic<uint32_t> ready;       // its queue pair has reached RTR
  std::atomic<uint32_t> spoke;   // it has sent something, which iWARP's accepting side waits for
  std::atomic<uint32_t> access;  // these three are its queue pair's attributes
  std::atomic<uint32_t> rnr_retries;
  std::atomic<uint32_t> rnr_timer;

  // How far this end has consumed the other end's rings.
  alignas(kCacheLine) std::atomic<uint32_t> consumed_slots;
  std::atomic<uint32_t> consumed_bytes;

  // The keys that this end is copying through, or zero. Only `serving` is one of its own.
  alignas(kCacheLine) std::atomic<uint32_t> copying;
  std::atomic<uint32_t> serving;

  std::array<Slot, kSlots> slots;
  std::array<std::byte, kDataBytes> data;
};

// One for each connection. The connecting side owns lane 0.
struct LinkSegment {
  static constexpr size_t kLeastSize = 2 * sizeof(Lane);

  std::array<Lane, 2> lanes;
};

}  // namespace weft::softverbs
