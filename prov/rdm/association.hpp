#pragma once

#include "prov/rdm/association_state.hpp"
#include "prov/rdm/backlog.hpp"
#include "prov/rdm/protocol/eager.hpp"
#include "prov/rdm/protocol/rendezvous_receiver.hpp"
#include "prov/rdm/protocol/rendezvous_sender.hpp"
#include "prov/rdm/protocol/requester.hpp"
#include "prov/rdm/protocol/responder.hpp"
#include "prov/rdm/protocol/rma.hpp"
#include "prov/rdm/recovery.hpp"
#include "prov/rdm/unexpected_message.hpp"

namespace weft::rdm {

// The tags of the lists that an association may be on, besides the Scheduler's.
struct Ticked;
struct Closable;

// All that two endpoints have in common: the flow of packets over their links, the operations that
// wait for it, and each protocol's operations under way. It hands each operation and each packet to
// its protocol, except for incoming messages, which the Matcher takes.
class alignas(kCacheLine) Association : public Scheduler::Task,
                                        public ListHook<Ticked>,
                                        public ListHook<Closable> {
 public:
  using State = AssociationState;

  // What the associations of an endpoint have in common.
  struct Shared {
    Scheduler& scheduler;
    Reporter& reporter;
    Responder::Target& target;
    uint64_t order;  // the msg_order that the endpoint has promised
  };

  // The name and the source must outlast it.
  Association(const Shared& shared, Channel& channel, const PeerName& peer, const Source& source);

  Flow& flow() noexcept { return flow_; }
  const PeerName& peer() const noexcept { return flow_.peer(); }
  const Source& source() const noexcept { return source_; }
  Reporter& reporter() const noexcept { return reporter_; }
  Recovery& recovery() noexcept { return recovery_; }
  State state() const noexcept { return state_; }
  bool has_ended() const noexcept { return state_ >= State::kClosed; }

  // Gives it the link of a kConnected.
  void attach(Held& held, const Event& event) noexcept;
  void on_link_closed(Held& held, Link& link) noexcept;
  // For a kPacket, kBroken or kClosed of a side link. It throws only if memory has run out.
  void on_side_event(Held& held, const Event& event);
  // For when it has no link left, open or closing.
  void relink() noexcept;

  // Has it send a kFollows before its next operation. `turn` is not zero.
  void follow(uint32_t turn) noexcept { turn_owed_ = turn, flow_.open_fast_path(false); }
  // Whether a new operation could start without waiting behind another.
  bool is_ready() const noexcept { return starts_operations() && backlog_.empty(); }
  // False if the operation, or the rest of it, has to be enqueued.
  bool start(Held& held, Context& operation) noexcept;
  void enqueue(Context& operation) noexcept;
  Backlog& backlog() noexcept { return backlog_; }
  // Whether it has a transmit operation with this context that could still be cancelled.
  bool cancel(Held& held, const void* user);

  // These take a receive that has matched a message, and has its id.
  void acknowledge(Context& receive) noexcept { eager_.acknowledge(receive); }
  void start_rendezvous(Held& held, Context& receive, uint8_t flags, const Rts& rts) noexcept {
    rendezvous_receiver_.start(held, receive, flags, rts);
  }

  // For any packet but kEager, kRts and kCancel. It throws only if memory has run out.
  void on_packet(Held& held, const Header& header, Bytes payload);
  void on_completed(Held& held, Link& link) noexcept;
  void throttle_peer(bool throttle) noexcept { eager_.throttle_peer(throttle); }
  // Sends all that is due, and returns whether nothing is left. It may have ended afterwards.
  bool flush(Held& held) noexcept;

  // Whether every transmit operation that has started has ended.
  bool transmits_done() const noexcept;
  bool is_receiving() const noexcept { return eager_.owes_acks() || !rendezvous_receiver_.idle(); }
  bool waits_for_peer() const noexcept {
    return !transmits_done() || is_receiving() || Task::linked();
  }
  // Whether all that the application was told is sent has reached the peer's host. While it has
  // not, poll and ask again.
  bool drain() noexcept;
  // For an endpoint that is closing, if it does not drain: has the channel leave the rest of its
  // packets with the peer's, which takes them even while the application there calls nothing.
  void hand_over() noexcept;
  // For a process that is exiting, whose buffers may have been freed.
  void leave_buffers_alone() noexcept;
  // Has the next tick treat the peer as one that an operation waits for.
  void expect_message() noexcept { expects_message_ = true; }
  // Returns whether it needs further ticks.
  bool on_tick() noexcept;
  // Whether it has been used since the last call.
  bool take_activity() noexcept;
  void close_when_idle() noexcept { step(AssociationInput::kIdle); }
  // Once it has ended and its links have closed, this ends every operation that is left, but for
  // those in the backlog that another association may take. Returns how many sends it has lost
  // that had been reported.
  size_t abort(Held& held) noexcept;
  void list_waits(WaitList& waits);

  Inbound* inbound = nullptr;  // the Matcher's, from the first unexpected message on

 private:
  bool starts_operations() const noexcept {
    return state_ >= State::kOpen && state_ < State::kCloseSent && flow_.is_up() &&
           !rma_.is_posting();
  }
  void step(AssociationInput input) noexcept;
  void send_early(const Context& send) noexcept;
  bool start_rma(Held& held, Context& operation) noexcept;
  bool start_collective(Held& held, Context& send) noexcept;
  void open_fast_path() noexcept {
    flow_.open_fast_path(is_ready() && turn_owed_ == 0 && !eager_.is_throttled());
  }
  void on_completed(Held& held, Context& operation, bool done) noexcept;
  void repair(Held& held) noexcept;
  bool flush_protocols(Held& held) noexcept;
  bool flush_introduction() noexcept;
  bool flush_turn() noexcept;
  bool flush_confirmations() noexcept;
  bool flush_backlog(Held& held) noexcept;
  std::vector<std::byte> make_handover();
  bool may_move_on(const Context& queued) const noexcept;
  bool flush_close(Held& held) noexcept;

  Flow flow_;
  const Source& source_;
  State state_ = State::kConnecting;
  bool uses_buffers_ = true;
  bool owes_introduction_ = false;
  bool expects_message_ = false;
  uint32_t turn_owed_ = 0;  // for a kFollows
  Backlog backlog_;
  Reporter& reporter_;
  Recovery recovery_;
  uint64_t activity_ = 0;
  uint64_t work_ended_ = 0;    // operations that its links have done, or have broken over
  List<Context> unconfirmed_;  // their packets have been sent, and the link has yet to be asked if
                               // they arrived
  SendIds ids_;
  Eager eager_;
  RendezvousSender rendezvous_sender_;
  RendezvousReceiver rendezvous_receiver_;
  Rma rma_;
  Requester requester_;
  Responder responder_;
};

}  // namespace weft::rdm
