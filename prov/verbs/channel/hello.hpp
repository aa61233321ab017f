#pragma once

#include <string>

#include "prov/rdm/wire.hpp"
#include "util/address.hpp"

namespace weft::verbs::channel {

// The private data of a connection request, and of the answer to it.
struct Hello {
  static constexpr uint32_t kMagic = 0x74666577;

  enum class Answer : uint16_t {
    kYes,
    kRetry,  // ask again in a moment, unless a request in the other direction has succeeded
    kOtherVersion,
    kUnable,
    kNoSuchContext,
    kUnknownToken,
    kKey,
    kUnknownKey,
  };
  enum class Purpose : uint8_t {
    kFirst,   // link of an association
    kResume,  // the next main link, or a handover
    kSide,
    kKey,
  };
  enum Flag : uint8_t {
    kServesRma = 1,  // RMA must be sent to its sender as requests
    kAlone = 2,      // that has no association with its receiver
    kBegan = 4,      // that dialed the association's first link
    kAway = 8,       // that is not on the port of its name and of its regions' keys
    kHasPorts = 16,  // that has more than one
  };

  // For an instance or a token.
  static uint64_t random_name();

  // Nothing unless it is from weft. The first three fields are the same in every version.
  static std::optional<Hello> parse(Bytes data) noexcept {
    Hello hello{};
    copy_bytes(&hello, data.data(), std::min(data.size(), sizeof hello));
    if (hello.version == rdm::kWireVersion && data.size() < sizeof hello) return {};
    return hello.magic == kMagic ? std::optional(hello) : std::nullopt;
  }

  static Hello refusal(Answer why) noexcept { return {kMagic, rdm::kWireVersion, why}; }

  bool has(Flag flag) const noexcept { return (flags & flag) != 0; }
  void set(Flag flag, bool on) noexcept { flags |= on ? flag : 0; }
  // A first request that is kAway has its sender's name, in place of the last three fields.
  void put_name(const Address& name) noexcept;
  Address take_name(int family) noexcept;
  bool usable() const noexcept {
    return version == rdm::kWireVersion && eager_size >= rdm::kLeastEagerSize &&
           credits >= rdm::kLeastCredits;
  }

  uint32_t magic;
  uint16_t version;
  Answer answer;
  uint64_t instance;    // tells a restarted endpoint from the one that had its name before
  uint32_t token;       // the same in every connection of an association
  uint32_t eager_size;  // the largest payload that the sender of this Hello can take
  uint16_t credits;     // how many packets it may be sent
  uint16_t port;        // that it listens on, at the address of this connection
  uint8_t from_context;
  uint8_t to_context;
  uint8_t flags;
  Purpose purpose;
  uint16_t gigabits;
  uint16_t port_of_name;
  // How many requests its sender has made. One that has crossed the receiver's may arrive late, and
  // is known by a number that is no higher than that in the answer.
  uint32_t dials;
  uint32_t generation;  // how many main links the association has had before this one
  uint32_t handover;    // if nonzero, the request is not for a link, but to hand over so many bytes
  uint64_t key;         // that is asked for, or the answer to that, or the name of a side link
};
static_assert(sizeof(Hello) == 56 && rdm::kMostContexts <= UINT8_MAX + 1);

// Logs what the peer speaks, and what we do.
void warn_of_mismatch(const char* outcome, const std::string& peer, const Hello& theirs);

}  // namespace weft::verbs::channel
