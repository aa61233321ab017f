#pragma once

#include "core/unexpected_messages.hpp"
#include "prov/rdm/reporter.hpp"
#include "prov/rdm/wire.hpp"

namespace weft::rdm {

class Association;

// What the unexpected messages of one association have in common, which keeps each of them small.
// It lasts as long as the association or any of them.
struct alignas(kCacheLine) Inbound : Sender, ListHook<> {  // listed while its peer is held back
  Inbound(const Source& from, Reporter& to, Association& over) noexcept
      : Sender{&from}, peer(&from), reporter(to), association(&over) {}

  Use<const Source> peer;
  Reporter& reporter;        // of the endpoint that the messages came to
  Association* association;  // null once it has ended
  size_t messages = 0;
  size_t awaiting_verdict = 0;
  size_t excess = 0;  // bytes that have come whole although its peer is held back
};

// A copy of a kEager or kRts that arrived before its receive. The payload follows it in memory.
struct UnexpectedMessage : Unexpected {
  Inbound& inbound() const noexcept { return *static_cast<Inbound*>(sender); }
  bool awaits_verdict() const noexcept { return is_rts != 0 || (flags & Header::kWantsAck) != 0; }
  Header header() const noexcept {
    return {is_rts != 0 ? Op::kRts : Op::kEager, static_cast<uint8_t>(flags), 0, id, tag, data};
  }
  Bytes payload() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  size_t length() const noexcept { return length_of(header(), payload()); }

  uint64_t data;
  uint32_t id;
  uint32_t size : 23;
  uint32_t is_rts : 1;
  uint32_t flags : 8;
};
static_assert(sizeof(UnexpectedMessage) == 64);

}  // namespace weft::rdm
