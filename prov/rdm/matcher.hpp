#pragma once

#include <map>
#include <unordered_map>

#include "core/posted_receives.hpp"
#include "prov/rdm/unexpected_store.hpp"

namespace weft::rdm {

// Brings messages and receives together, for an endpoint or for all that share a receive context.
// Tagged and untagged ones never meet. A receive is reported by the endpoint whose message it took.
class Matcher {
 public:
  void set_cap(size_t megabytes) noexcept { store_.set_cap(megabytes); }
  const Source& source(const Address& address) {
    return sources_.try_emplace(address, address).first->second;
  }
  // Forgets the sources that no peer, message or posted receive names.
  void sweep_sources();

  // The fast path of a packet: a whole message that wants no kAck, and that fits a posted receive
  // of one buffer. For any other it returns false and changes nothing.
  bool deliver_at_once(Held& held, const Link& link, Reporter& reporter, Bytes packet) noexcept;
  // These two throw only if memory has run out.
  void on_message(Held& held, Association& from, const Header& header, Bytes payload);
  void on_cancel(Association& from, uint32_t id);
  // For when a link has closed: the large messages that it has offered can no longer be read.
  void forget_keys(const Association& from) noexcept;

  // `source` is null for any.
  [[gnu::always_inline]] static Context& make_receive(Held& held, const Transfer& transfer,
                                                      const Source* source) {
    Context& receive = held.alloc_context(transfer);
    receive.kind = OpKind::kReceive;
    receive.source = source;
    return receive;
  }
  // Whether post() would do all that match_or_post() does.
  [[gnu::always_inline]] bool can_post(uint64_t flags) noexcept {
    return (flags & FI_MULTI_RECV) == 0 && queues_of(flags).unexpected.empty();
  }
  // These four take a receive from make_receive(), and free it if they fail.
  [[gnu::always_inline]] Status post(Held& held, Context& receive) noexcept {
    const Status status = queues_of(receive.flags).posted.add(receive);
    if (status != Status::kOk) held.free_context(receive);
    return status;
  }
  Status match_or_post(Held& held, Context& receive);
  // FI_PEEK, alone or with FI_CLAIM or FI_DISCARD. `reporter` is told if there is no message.
  Status peek(Held& held, Context& receive, Reporter& reporter);
  Status receive_claimed(Held& held, Context& receive);
  // Whether one of those has left a sender waiting for a packet, since the last call.
  bool take_packet_due() noexcept { return std::exchange(packet_due_, false); }

  // Whether a posted receive had this context.
  bool cancel(Held& held, const void* user, Reporter& reporter) noexcept;
  // No part of a multi-receive buffer may be under way.
  void discard_receives(Held& held) noexcept;
  // Drops the messages that came to the endpoint of this reporter. Every endpoint must end so.
  void discard_messages(const Reporter& reporter) noexcept;

  size_t posted_count() const noexcept { return untagged_.posted.size() + tagged_.posted.size(); }
  // Any thread may call this.
  void add_statistics(fi_weft_counters& counters) const noexcept;
  void list_waits(WaitList& waits);

  std::atomic<size_t> min_multi_receive{16384};

 private:
  struct Queues {
    PostedReceives posted;
    UnexpectedMessages unexpected;
  };

  Queues& queues_of(uint64_t flags) noexcept {
    return (flags & FI_TAGGED) != 0 ? tagged_ : untagged_;
  }
  Queues& queues_of_message(unsigned header_flags) noexcept {
    return (header_flags & Header::kTagged) != 0 ? tagged_ : untagged_;
  }
  UnexpectedMessage* find(const Context& receive) noexcept;
  // Takes it out of matching. It stays valid until it is released.
  UnexpectedMessage& remove(UnexpectedMessage& message) noexcept;
  void keep(Association& from, Header header, Bytes payload);
  void deliver(Held& held, Context& receive, UnexpectedMessage& message) noexcept;
  Context& take_part(Held& held, Context& buffer, size_t message_size);
  Status post_multi(Held& held, Context& buffer);

  Queues tagged_;
  Queues untagged_;
  bool packet_due_ = false;
  std::map<Address, Source> sources_;
  UnexpectedStore store_;
  std::unordered_map<const void*, UnexpectedMessage*> claimed_;  // by the peek's context
};

[[gnu::always_inline]] inline bool Matcher::deliver_at_once(Held& held, const Link& link,
                                                            Reporter& reporter,
                                                            Bytes packet) noexcept {
  if (packet.size() < sizeof(Header)) return false;
  const Header& header = *std::launder(reinterpret_cast<const Header*>(packet.data()));
  if (header.op != Op::kEager || (header.flags & Header::kWantsAck) != 0) return false;
  Association& from = *static_cast<Association*>(link.user);
  Flow& flow = from.flow();
  if (!flow.admits_at_once(&link, header.credits)) return false;
  PostedReceives& posted = queues_of_message(header.flags).posted;
  Context* receive = posted.find_match(&from.source(), header.tag);
  const Bytes payload = packet.subspan(sizeof header);
  if (receive == nullptr || receive->kind != OpKind::kReceive || receive->iov_count != 1 ||
      payload.size() > receive->capacity) {
    return false;
  }
  flow.admit_at_once(header.credits);
  count_message(reporter.counters.received_eager, payload.size());
  posted.remove(*receive);
  copy_bytes(receive->iov[0].iov_base, payload.data(), payload.size());
  const bool has_data = (header.flags & Header::kHasData) != 0;
  reporter.rx().report_received({.op_context = receive->user,
                                 .flags = receive->flags | (has_data ? FI_REMOTE_CQ_DATA : 0),
                                 .len = payload.size(),
                                 .data = has_data ? header.data : receive->data,
                                 .tag = header.tag});
  held.free_context(*receive);
  return true;
}

}  // namespace weft::rdm
