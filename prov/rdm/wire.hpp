#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

#include "core/atomics.hpp"
#include "core/context.hpp"

// The packets that RDM endpoints send each other. Fields are in the host's byte order: a channel's
// handshake turns away a peer of the other one. Any change needs a new kWireVersion.
namespace weft::rdm {

inline constexpr uint16_t kWireVersion = 8;
inline constexpr size_t kMaxMessage = size_t{1} << 47;

inline constexpr size_t kMostContexts = 256;

// What a link may offer.
inline constexpr uint32_t kLeastEagerSize = 256;
inline constexpr uint32_t kMostEagerSize = 1 << 20;
inline constexpr uint32_t kLeastCredits = 32;
// The last credits are kept for packets that start no operation, so that a backlog never holds up
// a packet that the peer is waiting for.
inline constexpr uint32_t kReservedCredits = 8;
// Each kCredit gives back half of the credits that are not withheld, or more. So two can be under
// way, and two more once the withheld ones are restored. A link also has a kResume and a kBye, and
// one kRepeat and one kRepeated at a time.
inline constexpr uint32_t kMostFreePackets = 8;
// Requests that may be waiting for their reply.
inline constexpr uint32_t kMostReplies = 64;

// Device memory has the keys from the first on, which have no entry in shared memory. Those from
// the second on allow no reads, and those from the third on are not the NIC's either.
inline constexpr uint64_t kFirstUnlistedKey = uint64_t{0xFFFC0000} << 32;
inline constexpr uint64_t kFirstWriteOnlyKey = uint64_t{0xFFFD0000} << 32;
inline constexpr uint64_t kFirstServedKey = uint64_t{0xFFFE0000} << 32;

// A NIC's write is visible on a GPU once the NIC has read that GPU. A read of no bytes does not.
inline Segment read_back_of(const Segment& written) noexcept {
  const bool can_read = written.key >= kFirstUnlistedKey && written.key < kFirstWriteOnlyKey;
  return can_read ? Segment{written.address + written.length - 1, 1, written.key} : Segment{};
}

enum class Op : uint8_t {
  // These start an operation.
  kEager,        // a whole message
  kRts,          // ready to send: the payload lists the Segments that hold a large message
  kWriteNotice,  // the RDMA write of `tag` bytes just before had the CQ data `data`
  kCollective,   // a whole message of a collective, whose group is `tag`
  kRequest,      // a Request and its operands

  kAck,         // the eager message `id` has ended with the Verdict `data`
  kFin,         // so has the large message `id`
  kCts,         // clear to send: asks for the first `data` bytes of the large message `id` as kData
  kData,        // the next bytes for the oldest kCts, or with `data` set, word that none will come
  kShare,       // in their place, if that kCts had its `tag` set: an hmem::Share of the message
  kCancel,      // asks that the message `id` be dropped, if it has not met a receive
  kReply,       // what a request fetched; `data` is a Request::Result
  kClose,       // its sender will start no more operations on this association
  kThrottle,    // while `data` is nonzero, every message but an inject is to be sent as a kRts
  kVoid,        // takes the place of a kWriteNotice whose write has failed
  kPorts,       // the payload is its sender's Channel::introduction()
  kSideClosed,  // its sender has lost the side link whose name is `id`
  kFollows,     // this association takes over from one that has closed. `data` is its turn

  // These concern one link. They cost no credit, have no number, and are never resent.
  kCredit,  // only `credits`
  kResume,  // the next packet has the number `tag`, and this one's sender has taken `data` packets
  kRepeat,  // a Request for a whole read or write, in the place of RDMA that the link cannot repeat
  kRepeated,  // what that fetched; `data` is a Request::Result
  kBye,       // its sender is closing its endpoint, so the end of the link needs no repair
  kOffer,     // on a side link alone: Segments that hold the large message `id`, from byte `tag` on
};

// Each direction of an association numbers its other packets from 0. Links are ordered, so only
// kResume has to say a number.
constexpr bool is_numbered(Op op) noexcept { return op < Op::kCredit; }
constexpr bool starts_operation(Op op) noexcept { return op <= Op::kRequest; }

// What became of a message at its receiver.
enum Verdict : uint64_t { kReceived, kNotReceived, kCancelled };

struct Header {
  enum Flag : uint8_t {
    kTagged = 1,
    kHasData = 2,
    kAckOnMatch = 4,     // of a kEager: it wants a kAck when it meets its receive
    kAckOnArrival = 8,   // or even if no receive is posted yet
    kLast = 16,          // of a kReply: it ends its operation
    kCollective = 16,    // of a kRts: it stands for an Op::kCollective that is too large
    kFinRevokes = 32,    // of a kRts: its kFin may revoke its one key
    kNotExposed = 64,    // of a kRts: the message cannot be read, and has to be asked for with kCts
    kNotReported = 128,  // of a kEager: its send is not reported until the packet has arrived
  };
  static constexpr uint8_t kWantsAck = kAckOnMatch | kAckOnArrival;

  static Header for_message(Op op, uint64_t flags, uint64_t tag, uint64_t data) noexcept {
    const unsigned kind = ((flags & FI_TAGGED) != 0 ? kTagged : 0) |
                          ((flags & FI_REMOTE_CQ_DATA) != 0 ? kHasData : 0);
    return {.op = op, .flags = static_cast<uint8_t>(kind), .tag = tag, .data = data};
  }

  // Of a packet that is long enough.
  static Header of(Bytes packet) noexcept {
    Header header;
    std::memcpy(&header, packet.data(), sizeof header);
    return read_once(header);
  }
  // The flags of a kRts whose keys have died.
  static uint8_t without_keys(unsigned flags) noexcept {
    return static_cast<uint8_t>((flags & ~unsigned{kFinRevokes}) | kNotExposed);
  }

  // The first 8 bytes. They are stored as one word, because whoever copies the packet would have to
  // wait for any narrower store.
  [[gnu::always_inline]] uint64_t first_word() const noexcept {
    constexpr bool kLittle = std::endian::native == std::endian::little;
    const auto place = [](auto field, size_t offset) {
      return static_cast<uint64_t>(field) << 8 * (kLittle ? offset : 8 - offset - sizeof field);
    };
    return place(op, 0) | place(flags, 1) | place(credits, 2) | place(id, 4);
  }
  [[gnu::always_inline]] static void write(std::byte* packet, uint64_t first_word, uint64_t tag,
                                           uint64_t data) noexcept {
    std::memcpy(packet, &first_word, 8);
    std::memcpy(packet + 8, &tag, 8);
    std::memcpy(packet + 16, &data, 8);
  }
  void write_to(std::byte* packet) const noexcept { write(packet, first_word(), tag, data); }

  Op op;
  uint8_t flags;
  uint16_t credits;  // given back to whoever receives this packet
  uint32_t id;
  uint64_t tag;
  uint64_t data;
};
static_assert(sizeof(Header) == 24);

// The payload of a kRts or a kOffer: as many segments as it has bytes for. Then a kRts may have the
// size of the message's head, if the rest is offered on side links too.
struct Rts {
  static constexpr size_t kMostBytes = kIovLimit * sizeof(Segment) + sizeof(uint64_t);

  // Nothing if the payload is malformed.
  static std::optional<Rts> parse(Bytes payload) noexcept {
    Rts rts{};
    if (payload.size() % sizeof(Segment) == sizeof rts.head) {
      std::memcpy(&rts.head, payload.last(sizeof rts.head).data(), sizeof rts.head);
      payload = payload.first(payload.size() - sizeof rts.head);
    }
    if (payload.size() > sizeof rts.segments || payload.size() % sizeof(Segment) != 0) return {};
    copy_bytes(rts.segments.data(), payload.data(), payload.size());
    for (const Segment& segment : rts.segments) {
      if (segment.length > kMaxMessage - rts.length) return {};
      rts.length += segment.length;
    }
    return rts;
  }

  std::array<Segment, kIovLimit> segments;
  size_t length;
  uint64_t head;  // or zero
};

// The length of the message in a well-formed kEager or kRts.
inline size_t length_of(const Header& header, Bytes payload) noexcept {
  return header.op == Op::kRts ? Rts::parse(payload)->length : payload.size();
}

// A part of an operation that the target's CPU carries out.
struct Request {
  enum class Kind : uint8_t {
    kWrite,
    kRead,
    kSharedWrite,  // in these two an hmem::Share of the source stands for the data
    kSharedRead,
    kAtomic,
    kFetch,
    kCompare
  };
  enum class Result : uint8_t {
    kDone,
    kRefused,    // by the region. This and the next two hold for the rest of the operation
    kFailed,     // device memory could not be copied
    kShutOut,    // by the target's Gate
    kNotShared,  // the share cannot be used, and nothing was done
  };

  // Nothing if the payload is malformed, or the reply would exceed `eager_size`.
  static std::optional<Request> parse(Bytes payload, size_t eager_size) noexcept {
    Request request{};
    if (payload.size() < sizeof request) return {};
    std::memcpy(&request, payload.data(), sizeof request);
    request = read_once(request);
    if (request.kind > Kind::kCompare || request.size > request.target.length ||
        (request.is_shared() ? request.last != 0 : request.size > eager_size))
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
  bool is_shared() const noexcept {
    return kind == Kind::kSharedWrite || kind == Kind::kSharedRead;
  }
  bool reads() const noexcept { return fetches() || kind == Kind::kSharedRead; }
  bool writes() const noexcept { return operands() != 0 || kind == Kind::kSharedWrite; }
  bool has_reply() const noexcept { return fetches() || is_shared() || last != 0; }
  size_t element_size() const noexcept {
    return is_atomic() ? size_of(static_cast<fi_datatype>(datatype)) : 1;
  }
  // How many arrays of `size` bytes follow.
  size_t operands() const noexcept {
    if (kind == Kind::kRead || is_shared() || (kind == Kind::kFetch && op == FI_ATOMIC_READ))
      return 0;
    return kind == Kind::kCompare ? 2 : 1;
  }
  size_t packet_size() const noexcept {
    return sizeof(Request) + (kind == Kind::kSharedWrite ? sizeof(hmem::Share) : operands() * size);
  }
  uint32_t reply_size() const noexcept {
    return kind == Kind::kSharedRead ? sizeof(hmem::Share) : fetches() ? size : 0;
  }

  // Carries it out on host memory, unless it is shared.
  void apply_to(std::byte* memory, const std::byte* data, std::byte* result) const noexcept {
    if (kind == Kind::kWrite) return copy_bytes(memory, data, size);
    if (kind == Kind::kRead) return copy_bytes(result, memory, size);
    apply_atomic(static_cast<fi_datatype>(datatype), static_cast<fi_op>(op),
                 {memory, operands() > 0 ? data : nullptr, operands() > 1 ? data + size : nullptr,
                  result, size});
  }

  Segment target;  // from this part to the end of the operation's segment
  uint32_t size;
  Kind kind;
  uint8_t datatype;
  uint8_t op;
  uint8_t last;
};
static_assert(sizeof(Request) == 32);

}  // namespace weft::rdm
