#pragma once

#include <unordered_map>

#include "core/posted_receives.hpp"
#include "core/unexpected_messages.hpp"
#include "prov/verbs/rdm/connection.hpp"
#include "util/block_cache.hpp"

namespace weft::verbs::rdm {

// A copy of a packet that arrived before its receive. The payload follows it in memory.
struct Parked : Unexpected {
  Bytes payload() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }

  Header header;
  Connection* connection;  // null if it needs no answer, or can no longer get one
  size_t size;
};

// An endpoint's posted receives and unexpected messages. Tagged and untagged ones never meet.
class Inbox {
 public:
  Inbox() = default;
  ~Inbox();

  PostedReceives& posted(bool tagged) noexcept { return queues_[tagged ? 1 : 0].posted; }

  void park(Connection& connection, const Header& header, Bytes payload);
  Parked* find(const Context& receive) noexcept {
    UnexpectedMessages& waiting = queues_[(receive.flags & FI_TAGGED) != 0 ? 1 : 0].unexpected;
    return waiting.empty() ? nullptr : static_cast<Parked*>(waiting.find(receive));
  }
  // Takes it out of matching. It stays valid until release().
  void remove(Parked& message) noexcept { unexpected(message.header).remove(message); }
  void release(Parked& message) noexcept;

  // Sets the message aside for take_claimed() with the same context. False if that has one already.
  bool claim(Parked& message, const void* user);
  Parked* take_claimed(const void* user) noexcept;

  void forget(Connection& connection) noexcept;

 private:
  struct Queues {
    PostedReceives posted;
    UnexpectedMessages unexpected;
  };

  UnexpectedMessages& unexpected(const Header& header) noexcept {
    return queues_[(header.flags & Header::kTagged) != 0 ? 1 : 0].unexpected;
  }
  template <class Fn>
  void for_each_parked(Fn visit) noexcept;

  std::array<Queues, 2> queues_;
  BlockCache blocks_;
  std::unordered_map<const void*, Parked*> claimed_;
};

}  // namespace weft::verbs::rdm
