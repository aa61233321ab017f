#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "core/context.hpp"

// What RDM endpoints say to each other. Fields are in the host's byte order: the magic number
// turns away a peer of the other one. Any change needs a new kWireVersion.
namespace weft::verbs::rdm {

inline constexpr uint16_t kWireVersion = 1;
inline constexpr size_t kMaxMessage = size_t{1} << 47;

// Limits on what a Hello may state.
inline constexpr uint32_t kLeastEagerSize = 256;
inline constexpr uint32_t kLeastCredits = 32;
// The last credits are kept for kDone, so that a backlog of messages never holds up an answer.
inline constexpr uint32_t kReservedCredits = 8;
// Each kCredit gives back half of the credits or more, so no more than this are ever under way.
inline constexpr uint32_t kMostCreditPackets = 2;

enum class Op : uint8_t {
  kEager,   // a whole message
  kOffer,   // a message for the receiver to read by RDMA; the payload is its Segments
  kDone,    // the message `id` has been received; `data` is nonzero if that failed
  kCredit,  // only `credits`. The one packet that costs none
};

struct Header {
  enum Flag : uint8_t {
    kTagged = 1,
    kHasData = 2,
    kWantsDone = 4,
    kDoneOnArrival = 8,  // even if no receive is posted yet
  };

  static Header for_message(uint64_t flags, uint64_t tag, uint64_t data) noexcept {
    const unsigned kind = ((flags & FI_TAGGED) != 0 ? kTagged : 0) |
                          ((flags & FI_REMOTE_CQ_DATA) != 0 ? kHasData : 0);
    return {.op = Op::kEager, .flags = static_cast<uint8_t>(kind), .tag = tag, .data = data};
  }

  Op op;
  uint8_t flags;
  uint16_t credits;  // given back to whoever receives this packet
  uint32_t id;
  uint64_t tag;
  uint64_t data;
};
static_assert(sizeof(Header) == 24);

struct Segment {
  uint64_t address;
  uint64_t length;
  uint64_t key;
};

// The payload of kOffer: as many segments as it has bytes for.
struct Offer {
  // Nothing if the payload is malformed.
  static std::optional<Offer> parse(Bytes payload) noexcept {
    Offer offer{};
    if (payload.size() > sizeof offer.segments || payload.size() % sizeof(Segment) != 0) return {};
    copy_bytes(offer.segments.data(), payload.data(), payload.size());
    for (const Segment& segment : offer.segments) {
      if (segment.length > kMaxMessage - offer.length) return {};
      offer.length += segment.length;
    }
    return offer;
  }

  std::array<Segment, kIovLimit> segments;
  size_t length;
};

// The private data of a connection request, of its acceptance, and of its rejection.
// The host half of the sender's name is the address that rdma_cm reports.
struct Hello {
  static constexpr uint32_t kMagic = 0x74666577;

  enum class Answer : uint16_t {
    kYes,
    kCrossed,  // the two connected to each other at once, and the other connection stands
    kOtherVersion,
    kUnable,
  };

  // Nothing unless it is from weft. The first three fields are the same in every version.
  static std::optional<Hello> parse(Bytes data) noexcept {
    Hello hello{};
    if (data.size() < sizeof hello) return {};
    std::memcpy(&hello, data.data(), sizeof hello);
    return hello.magic == kMagic ? std::optional(hello) : std::nullopt;
  }

  bool usable() const noexcept {
    return version == kWireVersion && eager_size >= kLeastEagerSize && credits >= kLeastCredits;
  }

  uint32_t magic;
  uint16_t version;
  Answer answer;
  uint64_t instance;    // tells a restarted endpoint from the one that had its name before
  uint32_t eager_size;  // the largest payload that the sender of this Hello can take
  uint16_t credits;     // how many packets it may be sent
  uint16_t port;        // that it listens on
};
static_assert(sizeof(Hello) == 24);

}  // namespace weft::verbs::rdm
