#pragma once

#include "prov/shm/inbox.hpp"
#include "prov/shm/mapped_buffers.hpp"
#include "prov/shm/outbox.hpp"
#include "prov/shm/rma_path.hpp"
#include "prov/shm/shared_read.hpp"

namespace weft::shm {

// For the log, and for `weft stat`.
inline constexpr const char* kName = "shm";

// The tags of the lists that a link may be on.
struct SameBit;
struct EveryLink;
struct Reporting;
struct Closing;
struct Following;

// The events of one poll.
using EventList = rdm::EventList<384>;

// A pair of rings between two processes. It breaks only when the peer has gone or has closed it.
class alignas(kCacheLine) Link final : public rdm::Link,
                                       public ListHook<SameBit>,
                                       public ListHook<EveryLink>,
                                       public ListHook<Reporting>,
                                       public ListHook<Closing>,
                                       public ListHook<Following> {
 public:
  static constexpr size_t kMostPackets = 32;
  static constexpr size_t kMostEvents = kMostPackets + 2;

  // What the links of a channel have in common. All but the doorbell is the engine's.
  struct Shared {
    OwnDoorbell doorbell;
    List<Link, Reporting> reporting{};  // these have to tell their peers how far they have read
    List<Link, Closing> closing{};
    List<Link, Following> following{};  // these have stopped at a Record::kFollows
    MappedBuffers buffers{};
  };

  Link(Shared& shared, Connection::Parts parts, const Hello& ours);

  Connection& connection() noexcept { return connection_; }
  Inbox& inbox() noexcept { return inbox_; }
  Outbox& outbox() noexcept { return outbox_; }
  uint32_t bit() const noexcept { return bit_; }
  // For the service thread, when the peer has gone.
  void mark_breaking() noexcept;

  // Whether the ring has a record, for a poll that is going to take it.
  [[gnu::always_inline]] bool notice_record() noexcept {
    const uint64_t size = inbox_.ring().peek();
    return RingReader::is_record(size) && (outbox_.on_arrival(size), true);
  }
  // Adds the next packets of the ring. The second also looks at the spill.
  void take_packets(EventList& events) noexcept;
  void take_any_packets(EventList& events) noexcept;
  // Does that and all else that is due, and rings for another visit if any is left.
  void visit(EventList& events) noexcept;
  // For a link that is closing, once it has no backlog. Returns whether it has completed anything.
  bool cancel_operations() noexcept;

  bool inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
              uint64_t data) noexcept override;
  Status send(const rdm::Packet& packet) noexcept override;
  bool takes_long_packet(Iovs payload) noexcept override {
    return outbox_.takes_long_packet(total_size(payload)) && shared_.buffers.are_mapped(payload);
  }
  void begin_batch() noexcept override { in_batch_ = true; }
  Status end_batch() noexcept override;
  Status expose(Context& send, rdm::Exposure& exposure) noexcept override;
  bool try_revoke(Context& send) noexcept override { return send.attachment.reset(), true; }
  Status revoke(Context& send) noexcept override { return try_revoke(send), confirm(send); }
  bool pin(Context& operation) noexcept override;
  Status read(Context& operation) noexcept override;
  Status write(Context& operation, bool last) noexcept override;
  Status confirm(Context& operation) noexcept override;
  List<Context>& pending() noexcept override {
    return unheard_.empty() ? rma_.awaiting() : unheard_;
  }
  uint64_t work_count() const noexcept override { return outbox_.position() + accesses_; }
  Status keep_alive(bool awaits) noexcept override { return awaits ? Status::kAgain : drain(); }
  Status drain() noexcept override;
  void close() noexcept override;
  rdm::Outcome outcome() const noexcept override { return {}; }
  rdm::Packets unconfirmed() override { return outbox_.unconfirmed(); }

  // While it is following. It is held back only once, so that a peer cannot keep a poll going.
  enum class Wait : uint8_t { kNotYet, kBegun, kMarked, kOver };
  Wait wait = Wait::kNotYet;
  uint32_t turn = 0;
  // The PollSet's.
  uint64_t visits = 0;
  bool is_polled = false;
  // The Connector's, under its mutex.
  bool is_disowned = false;
  const rdm::PeerName* peer = nullptr;

 private:
  bool inject_any(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                  uint64_t data) noexcept;
  bool ring_peer() noexcept;
  bool take_other(RingReader& reader, uint64_t size, EventList& events) noexcept;
  Status access(Context& operation, bool writes, bool takes) noexcept;
  void complete(Context& operation) noexcept;
  void read_messages() noexcept;
  void start_shared_read() noexcept;
  void ask_for_visit() noexcept { shared_.doorbell.ring_and_wake(uint64_t{1} << bit_); }

  Shared& shared_;
  Connection connection_;
  std::atomic<size_t> short_bound_{kLongestShort + 1};  // zero once it is breaking
  Outbox outbox_;
  Inbox inbox_;
  uint32_t bit_;
  bool in_batch_ = false;
  uint64_t accesses_ = 0;
  RmaPath rma_{connection_};
  List<Context> unheard_;   // from a send that the peer had not opened, or had closed, its end for
  List<Context> receives_;  // that wait for the read under way
  SharedRead shared_read_{connection_.memory(), connection_.own()};
  Helper helper_{connection_.memory(), connection_.peer()};
};

[[gnu::always_inline]] inline void Link::take_packets(EventList& events) noexcept {
  const rdm::Event* const stop = events.end() + kMostPackets;
  for (size_t others = 0; others < kMostPackets; ++others) {
    rdm::Event* next = events.end();
    const uint64_t size = inbox_.ring().take_routine([&](Bytes packet) {
      next->kind = rdm::Event::Kind::kPacket;
      next->link = this;
      next->packet = packet;
      return ++next != stop;
    });
    events.extend_to(next);
    if (!RingReader::is_record(size) || !take_other(inbox_.ring(), size, events) ||
        events.end() == stop)
      break;
  }
  if (connection_.has_staged_pieces()) [[unlikely]] {
    connection_.serve_staged_pieces();
  }
}

}  // namespace weft::shm
