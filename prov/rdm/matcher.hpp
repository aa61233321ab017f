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

  // The fast path of packets: whole messages that want no kAck, and that fit a posted receive of
  // one buffer. It takes those at the front that are like the first, and returns the next event.
  const Event* deliver_at_once(Held& held, Reporter& reporter, const Event* first,
                               const Event* last) noexcept;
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
    if (transfer.device != nullptr) give_device_memory(receive, std::move(*transfer.device));
    return receive;
  }
  // Whether post() would do all that match_or_post() does.
  [[gnu::always_inline]] bool can_post(uint64_t flags) noexcept {
    return (flags & FI_MULTI_RECV) == 0 && queues_of(flags).unexpected.empty();
  }
  // The fast path of a receive. False, with nothing changed, if it takes more than that.
  [[gnu::always_inline]] bool post_at_once(Held& held, const Transfer& transfer,
                                           const Source* source) noexcept {
    PostedReceives& posted = queues_of(transfer.flags).posted;
    if (!can_post(transfer.flags) || !posted.can_add_at_once(source, transfer.ignore) ||
        !held.has_spare_context())
      return false;
    posted.add_at_once(make_receive(held, transfer, source), source, transfer.tag);
    return true;
  }
  // These four take a receive from make_receive(), and free it if they fail.
  [[gnu::always_inline]] Status post(Held& held, Context& receive) noexcept {
    const Status status = queues_of(receive.flags).posted.add(receive);
    if (status != Status::kOk) held.free_context(receive);
    return status;
  }
  Status match_or_post(Held& held, Context& receive);
  // FI_PEEK, alone or with FI_CLAIM or FI_DISCARD. `reporter` is told if there is no message,
  // unless FI_WEFT_PEEK_WAIT has the peek posted.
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

  // An empty second buffer keeps it from deliver_at_once().
  static void give_device_memory(Context& receive, std::unique_ptr<hmem::Buffers> device) noexcept {
    receive.device = std::move(device);
    if (receive.iov_count == 1 && (receive.flags & FI_MULTI_RECV) == 0)
      receive.iov[receive.iov_count++] = {};
  }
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
  Status answer_peek(Held& held, Context& receive, UnexpectedMessage& message) noexcept;
  Context* show_to_peeks(Held& held, Context* first, Association& from, const Header& header,
                         Bytes payload) noexcept;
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

// The peer may change a packet meanwhile, so each field of its header is read once.
[[gnu::always_inline]] inline const Event* Matcher::deliver_at_once(Held& held, Reporter& reporter,
                                                                    const Event* first,
                                                                    const Event* last) noexcept {
  const auto header_of = [](const Event& event) -> const volatile Header& {
    return *std::launder(reinterpret_cast<const volatile Header*>(event.packet.data()));
  };
  Link* const link = first->link;
  Association& from = *static_cast<Association*>(link->user);
  Flow& flow = from.flow();
  if (first->packet.size() < sizeof(Header) || !flow.admits_at_once(link)) return first;
  const uint8_t flags = header_of(*first).flags & ~Header::kWantsAck;
  const auto kind = std::bit_cast<uint16_t>(std::array{static_cast<uint8_t>(Op::kEager), flags});
  const uint64_t data_flag = (flags & Header::kHasData) != 0 ? FI_REMOTE_CQ_DATA : 0;
  PostedReceives& posted = queues_of_message(flags).posted;
  const Source* const source = &from.source();

  const Event* event = first;
  {
    Completions::Batch entries(*reporter.rx().queue);
    if (!entries.has_room(last - first)) return first;
    for (; event != last && event->link == link && event->kind == Event::Kind::kPacket; ++event) {
      const std::byte* const packet = event->packet.data();
      const volatile Header& header = header_of(*event);
      const size_t size = event->packet.size() - sizeof(Header);
      if (static_cast<ptrdiff_t>(size) < 0 ||
          *reinterpret_cast<const volatile uint16_t*>(&header) != kind)
        break;
      const uint64_t tag = header.tag;
      Context* receive = posted.find_match(source, tag);
      if (receive == nullptr || receive->kind != OpKind::kReceive || receive->iov_count != 1 ||
          size > receive->capacity) {
        break;
      }
      if (const uint16_t credits = header.credits; credits != 0 && !flow.take_credits(credits))
        break;
      reporter.counters.received_eager.bytes += size;
      posted.remove(*receive);
      entries.add({.op_context = receive->user,
                   .flags = receive->flags | data_flag,
                   .len = size,
                   .data = data_flag != 0 ? header.data : receive->data,
                   .tag = tag});
      void* const buffer = receive->iov[0].iov_base;
      held.free_plain_context(*receive);
      copy_bytes(buffer, packet + sizeof(Header), size);
    }
  }
  const auto count = static_cast<uint32_t>(event - first);
  reporter.counters.received_eager.messages += count;
  flow.count_admitted(count);
  if (CounterValues* counter = reporter.rx().messages; counter != nullptr && count != 0)
    counter->add(count);
  return event;
}

}  // namespace weft::rdm
