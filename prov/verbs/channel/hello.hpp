#pragma once

#include <string>

#include "prov/rdm/wire.hpp"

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
  };
  // Which side dialed the first connection of the association, as the sender of a request sees it.
  enum class Resumes : uint8_t { kNo, kOurs, kYours };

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

  bool usable() const noexcept {
    return version == rdm::kWireVersion && eager_size >= rdm::kLeastEagerSize &&
           credits >= rdm::kLeastCredits;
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
  uint8_t serves_rma;  // nonzero if RMA must be sent to it as requests
  uint8_t alone;       // nonzero if it has no association with the receiver of this Hello
  Resumes resumes;
  uint8_t unused;
  uint64_t token;       // the same in every connection of an association
  uint32_t generation;  // how many connections that has had before
  uint32_t handover;    // if nonzero, the request is not for a link, but to hand over so many bytes
  // How many requests its sender has made. One that has crossed the receiver's may arrive late, and
  // is known by a number that is no higher than that in the answer.
  uint64_t dials;
};
static_assert(sizeof(Hello) == 56);

// Logs what the peer speaks, and what we do.
void warn_of_mismatch(const char* outcome, const std::string& peer, const Hello& theirs);

}  // namespace weft::verbs::channel
