#pragma once

#include <map>
#include <unordered_map>

#include "core/posted_receives.hpp"
#include "core/unexpected_messages.hpp"
#include "prov/verbs/rdm/connection.hpp"
#include "prov/verbs/rdm/origin.hpp"
#include "util/block_cache.hpp"

namespace weft::verbs::rdm {

class Engine;

// A copy of a packet that arrived before its receive. The payload follows it in memory.
struct Parked : Unexpected {
  Bytes payload() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  size_t length() const noexcept { return length_of(header, payload()); }

  Header header;
  Engine* engine;          // that it came to
  Connection* connection;  // null if it needs no answer, or can no longer get one
  size_t size;
};

// The posted receives and unexpected messages of an endpoint, or of those that share a receive
// context. Tagged and untagged ones never meet.
class Inbox {
 public:
  PostedReceives& posted(bool tagged) noexcept { return queues_[tagged ? 1 : 0].posted; }

  const Origin& origin(const Address& address) {
    return origins_.try_emplace(address, address).first->second;
  }

  // Null, with a log line, if the transfer cannot be a receive.
  Context* make_receive(Held& held, const Transfer& transfer, const Origin* source) const {
    Context& receive = held.alloc_context(transfer);
    receive.source = source;
    return (transfer.flags & FI_MULTI_RECV) == 0 ? &receive : make_multi(held, receive);
  }
  // Frees the receive if this fails.
  Status post(Held& held, Context& receive) {
    const Status status = attempt([&] { posted((receive.flags & FI_TAGGED) != 0).add(receive); });
    if (status != Status::kOk) held.free_context(receive);
    return status;
  }
  // No part of a multi-receive buffer may be under way.
  void discard_receives(Held& held) noexcept;

  void park(Engine& engine, Connection& connection, const Header& header, Bytes payload);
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
  // Drops a member, and the messages that came to it. Each must go this way.
  void dismiss(Engine& engine) noexcept;

  std::vector<Engine*> members;
  std::atomic<size_t> min_multi_receive{16384};

 private:
  struct Queues {
    PostedReceives posted;
    UnexpectedMessages unexpected;
  };

  UnexpectedMessages& unexpected(const Header& header) noexcept {
    return queues_[(header.flags & Header::kTagged) != 0 ? 1 : 0].unexpected;
  }
  Context* make_multi(Held& held, Context& receive) const;
  template <class Fn>
  void for_each_parked(Fn visit) noexcept;

  std::array<Queues, 2> queues_;
  std::map<Address, Origin> origins_;
  BlockCache blocks_;
  std::unordered_map<const void*, Parked*> claimed_;
};

}  // namespace weft::verbs::rdm
