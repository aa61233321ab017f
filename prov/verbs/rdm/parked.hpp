#pragma once

#include "core/unexpected_messages.hpp"
#include "prov/verbs/rdm/origin.hpp"
#include "prov/verbs/rdm/wire.hpp"

namespace weft::verbs::rdm {

class Connection;
class Engine;

// What the unexpected messages of one connection have in common. It lasts as long as either.
struct alignas(kCacheLine) Inlet : Sender {
  Inlet(const Origin& from, Engine& to, Connection& over) noexcept
      : Sender{&from}, origin(&from), engine(to), connection(&over) {}

  Use<const Origin> origin;
  Engine& engine;
  Connection* connection;  // null once it has ended
  size_t messages = 0;
  size_t owed_answers = 0;
};

// A copy of a packet that arrived before its receive. The payload follows it in memory.
struct Parked : Unexpected {
  Inlet& inlet() const noexcept { return *static_cast<Inlet*>(sender); }
  bool wants_answer() const noexcept { return (flags & Header::kWantsDone) != 0; }
  // Null if it needs no answer, or can no longer get one.
  Connection* connection() const noexcept { return wants_answer() ? inlet().connection : nullptr; }
  Header header() const noexcept {
    return {is_offer != 0 ? Op::kOffer : Op::kEager, static_cast<uint8_t>(flags), 0, id, tag, data};
  }
  Bytes payload() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  size_t length() const noexcept { return length_of(header(), payload()); }

  uint64_t data;
  uint32_t id;
  uint32_t size : 23;
  uint32_t is_offer : 1;
  uint32_t flags : 8;
};
static_assert(sizeof(Parked) == 64);

}  // namespace weft::verbs::rdm
