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
  };

  // Nothing unless it is from weft. The first three fields are the same in every version.
  static std::optional<Hello> parse(Bytes data) noexcept {
    Hello hello{};
    if (data.size() < sizeof hello) return {};
    std::memcpy(&hello, data.data(), sizeof hello);
    return hello.magic == kMagic ? std::optional(hello) : std::nullopt;
  }

  static Hello refusal(Answer why) noexcept { return {kMagic, rdm::kWireVersion, why}; }

  bool usable() const noexcept {
    return version == rdm::kWireVersion && key_half < 2 && eager_size >= rdm::kLeastEagerSize &&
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
  uint8_t key_half;    // which half of its 64-bit keys is the key on this device
  uint8_t serves_rma;  // nonzero if RMA must be sent to it as requests
  uint8_t alone;       // nonzero if it has no other connection to the receiver of this Hello
  uint8_t zero;
};
static_assert(sizeof(Hello) == 32);

// Logs what the peer speaks, and what we do.
void warn_of_mismatch(const char* outcome, const std::string& peer, const Hello& theirs);

}  // namespace weft::verbs::channel
