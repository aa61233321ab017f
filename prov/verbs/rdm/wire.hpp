#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

#include "core/atomics.hpp"
#include "core/context.hpp"

// What RDM endpoints say to each other. Fields are in the host's byte order: the magic number
// turns away a peer of the other one. Any change needs a new kWireVersion.
namespace weft::verbs::rdm {

inline constexpr uint16_t kWireVersion = 1;
inline constexpr size_t kMaxMessage = size_t{1} << 47;

inline constexpr size_t kMostContexts = 256;

// Limits on what a Hello may state.
inline constexpr uint32_t kLeastEagerSize = 256;
inline constexpr uint32_t kLeastCredits = 32;
// The last credits are kept for packets that start no operation, so that a backlog never holds up
// an answer.
inline constexpr uint32_t kReservedCredits = 8;
// Each kCredit gives back half of the credits that are not withheld, or more. So two can be under
// way, and two more once the withheld ones are restored.
inline constexpr uint32_t kMostCreditPackets = 4;
// Requests that may be waiting for their reply.
inline constexpr uint32_t kMostReplies = 64;

enum class Op : uint8_t {
  kEager,     // a whole message
  kOffer,     // a message for the receiver to read by RDMA; the payload is its Segments
  kDone,      // the message `id` has ended as `data` says
  kCredit,    // only `credits`. The one packet that costs none
  kWritten,   // an RDMA write of `tag` bytes, just before, had the CQ data `data`
  kRequest,   // a Request and its operands
  kReply,     // what a request fetched; `data` is nonzero if its operation has been refused
  kCopy,      // asks for the first `data` bytes of the offer `id` as chunks
  kChunk,     // the next bytes of the oldest kCopy
  kWithdraw,  // asks that the message `id` be dropped, if it has not met a receive
  kFarewell,  // its sender will start nothing more on this connection
};

// In a kDone.
inline constexpr uint64_t kReceived = 0;
inline constexpr uint64_t kNotReceived = 1;
inline constexpr uint64_t kWithdrawn = 2;

struct Header {
  enum Flag : uint8_t {
    kTagged = 1,
    kHasData = 2,
    kWantsDone = 4,
    kDoneOnArrival = 8,  // even if no receive is posted yet
    kLast = 16,          // of a reply: it ends its operation
    kInvalidate = 32,    // of an offer: its kDone may invalidate its one key
    kUnexposed = 64,     // of an offer: it cannot be read, only copied
  };

  static Header for_message(uint64_t flags, uint64_t tag, uint64_t data) noexcept {
    const unsigned kind = ((flags & FI_TAGGED) != 0 ? kTagged : 0) |
                          ((flags & FI_REMOTE_CQ_DATA) != 0 ? kHasData : 0);
    return {.op = Op::kEager, .flags = static_cast<uint8_t>(kind), .tag = tag, .data = data};
  }

  // Word by word: whoever copies the packet would have to wait for any narrower store.
  [[gnu::always_inline]] void write_to(std::byte* packet, uint16_t given_back) const noexcept {
    constexpr bool kLittle = std::endian::native == std::endian::little;
    const auto place = [](auto field, size_t offset) {
      return static_cast<uint64_t>(field) << 8 * (kLittle ? offset : 8 - offset - sizeof field);
    };
    const uint64_t first = place(op, 0) | place(flags, 1) | place(given_back, 2) | place(id, 4);
    std::memcpy(packet, &first, 8);
    std::memcpy(packet + 8, &tag, 8);
    std::memcpy(packet + 16, &data, 8);
  }

  Op op;
  uint8_t flags;
  uint16_t credits;  // given back to whoever receives this packet
  uint32_t id;
  uint64_t tag;
  uint64_t data;
};
static_assert(sizeof(Header) == 24);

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

// Of the message in a well-formed kEager or kOffer.
inline size_t length_of(const Header& header, Bytes payload) noexcept {
  return header.op == Op::kOffer ? Offer::parse(payload)->length : payload.size();
}

// A part of an operation that the target's CPU carries out.
struct Request {
  enum class Kind : uint8_t { kWrite, kRead, kAtomic, kFetch, kCompare };

  // Nothing if the payload is malformed, or the reply would exceed `eager_size`.
  static std::optional<Request> parse(Bytes payload, size_t eager_size) noexcept {
    Request request{};
    if (payload.size() < sizeof request) return {};
    std::memcpy(&request, payload.data(), sizeof request);
    if (request.kind > Kind::kCompare ||
        request.size > std::min<uint64_t>(request.target.length, eager_size))
      return {};
    const auto form =
        static_cast<AtomicForm>(static_cast<int>(request.kind) - static_cast<int>(Kind::kAtomic));
    if (request.is_atomic() && !is_valid_atomic(form, static_cast<fi_datatype>(request.datatype),
                                                static_cast<fi_op>(request.op)))
      return {};
    if (payload.size() != request.packet_size() || request.size % request.element_size() != 0)
      return {};
    return request;
  }

  bool is_atomic() const noexcept { return kind >= Kind::kAtomic; }
  bool fetches() const noexcept { return kind == Kind::kRead || kind >= Kind::kFetch; }
  bool has_reply() const noexcept { return fetches() || last != 0; }
  size_t element_size() const noexcept {
    return is_atomic() ? size_of(static_cast<fi_datatype>(datatype)) : 1;
  }
  // How many arrays of `size` bytes follow.
  size_t operands() const noexcept {
    if (kind == Kind::kRead || (kind == Kind::kFetch && op == FI_ATOMIC_READ)) return 0;
    return kind == Kind::kCompare ? 2 : 1;
  }
  size_t packet_size() const noexcept { return sizeof(Request) + operands() * size; }

  Segment target;  // from this part to the end of the operation's segment
  uint32_t size;
  Kind kind;
  uint8_t datatype;
  uint8_t op;
  uint8_t last;
};
static_assert(sizeof(Request) == 32);

// The private data of a connection request, of its acceptance, and of its rejection.
// The host half of the sender's name is the address that rdma_cm reports.
struct Hello {
  static constexpr uint32_t kMagic = 0x74666577;

  enum class Answer : uint16_t {
    kYes,
    kCrossed,  // the two connected to each other at once, and the other connection stands
    kOtherVersion,
    kUnable,
    kNoSuchContext,
  };

  // Nothing unless it is from weft. The first three fields are the same in every version.
  static std::optional<Hello> parse(Bytes data) noexcept {
    Hello hello{};
    if (data.size() < sizeof hello) return {};
    std::memcpy(&hello, data.data(), sizeof hello);
    return hello.magic == kMagic ? std::optional(hello) : std::nullopt;
  }

  static Hello refusal(Answer why) noexcept { return {kMagic, kWireVersion, why}; }

  bool usable() const noexcept {
    return version == kWireVersion && key_half < 2 && eager_size >= kLeastEagerSize &&
           credits >= kLeastCredits;
  }

  uint32_t magic;
  uint16_t version;
  Answer answer;
  uint64_t instance;    // tells a restarted endpoint from the one that had its name before
  uint32_t eager_size;  // the largest payload that the sender of this Hello can take
  uint16_t credits;     // how many packets it may be sent
  uint16_t port;        // that it listens on
  uint16_t from_context;
  uint16_t to_context;
  uint8_t key_half;    // of its 64-bit keys, the one for this device
  uint8_t serves_rma;  // nonzero if RMA must be sent to it as requests
  uint8_t alone;       // nonzero if it has no other connection to the receiver of this Hello
  uint8_t zero;
};
static_assert(sizeof(Hello) == 32);

}  // namespace weft::verbs::rdm
