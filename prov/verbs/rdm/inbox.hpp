#pragma once

#include <map>
#include <unordered_map>

#include "core/posted_receives.hpp"
#include "prov/verbs/rdm/connection.hpp"
#include "prov/verbs/rdm/parked.hpp"
#include "util/block_cache.hpp"

namespace weft::verbs::rdm {

// The posted receives and unexpected messages of an endpoint, or of those that share a receive
// context. Tagged and untagged ones never meet.
class Inbox {
 public:
  PostedReceives& posted(bool tagged) noexcept { return queues_[tagged ? 1 : 0].posted; }
  UnexpectedMessages& unexpected(bool tagged) noexcept {
    return queues_[tagged ? 1 : 0].unexpected;
  }
  const size_t& parked_bytes() const noexcept { return parked_bytes_; }

  const Origin& origin(const Address& address) {
    return origins_.try_emplace(address, address).first->second;
  }

  // Forgets the origins that no peer, message or posted receive names.
  void sweep_origins();
  size_t posted_count() const noexcept {
    return queues_[0].posted.size() + queues_[1].posted.size();
  }

  // Null, with a log line, if the transfer cannot be a receive.
  [[gnu::always_inline]] Context* make_receive(Held& held, const Transfer& transfer,
                                               const Origin* source) const {
    Context& receive = held.alloc_context(transfer);
    receive.source = source;
    return (transfer.flags & FI_MULTI_RECV) == 0 ? &receive : make_multi(held, receive);
  }
  // Frees the receive if this fails.
  [[gnu::always_inline]] Status post(Held& held, Context& receive) {
    const Status status = posted((receive.flags & FI_TAGGED) != 0).add(receive);
    if (status != Status::kOk) held.free_context(receive);
    return status;
  }
  // No part of a multi-receive buffer may be under way.
  void discard_receives(Held& held) noexcept;

  void park(Engine& engine, Connection& connection, const Header& header, Bytes payload);
  Parked* find(const Context& receive) noexcept {
    UnexpectedMessages& waiting = unexpected((receive.flags & FI_TAGGED) != 0);
    return waiting.empty() ? nullptr : static_cast<Parked*>(waiting.find(receive));
  }
  // Takes it out of matching. It stays valid until release().
  void remove(Parked& message) noexcept { queue_of(message).remove(message); }
  // Returns whether that has ended any sender's flooding.
  bool release(Parked& message) noexcept;
  // Null if it has been received or claimed.
  Parked* find_unanswered(const Connection& connection, uint32_t id) noexcept;

  void set_cap(size_t bytes) noexcept;
  bool is_flooding(const Origin& sender) const noexcept {
    return parked_bytes_ > cap_ && sender.parked_bytes > allowance_;
  }

  // Sets the message aside for take_claimed() with the same context. False if that has one already.
  bool claim(Parked& message, const void* user);
  Parked* take_claimed(const void* user) noexcept;

  static void forget(Connection& connection) noexcept;
  // Drops a member, and the messages that came to it. Each must go this way.
  void dismiss(Engine& engine) noexcept;

  std::vector<Engine*> members;
  std::atomic<size_t> min_multi_receive{16384};
  bool warned_of_flood = false;

 private:
  struct Queues {
    PostedReceives posted;
    UnexpectedMessages unexpected;
  };

  UnexpectedMessages& queue_of(const Parked& message) noexcept {
    return unexpected((message.flags & Header::kTagged) != 0);
  }
  Context* make_multi(Held& held, Context& receive) const;

  std::array<Queues, 2> queues_;
  std::map<Address, Origin> origins_;
  size_t parked_bytes_ = 0;
  size_t cap_ = SIZE_MAX;
  size_t allowance_ = 0;  // what a sender may have waiting, however full the inbox is
  BlockCache blocks_;
  std::unordered_map<const void*, Parked*> claimed_;
};

}  // namespace weft::verbs::rdm
