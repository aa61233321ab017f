#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <vector>

#include "prov/rdm/peer_name.hpp"
#include "prov/rdm/wire.hpp"

// All that the RDM protocol knows of the media that carry it. A new medium implements these two
// classes, and must pass tests/rdm/channel_test.cpp.
//
// Every call is made under the endpoint's Progress, and none waits for a peer.
namespace weft::rdm {

// A channel's name for the links that have carried one association, one after another.
using AssociationId = uint64_t;
// How often keep_alive() is called in the time for which an outage may last.
inline constexpr uint8_t kTicksInTimeout = 4;
// Whole packets, each with its header.
using Packets = std::vector<std::vector<std::byte>>;

struct Packet {
  Header header;
  Iovs payload{};
  size_t size = 0;  // of the payload, within the LinkLimits
  // If set, the link takes this operation, and completes it when the packet has been sent.
  Context* completes = nullptr;
  // A key of the peer's that the packet's arrival may revoke, to save the peer that work.
  std::optional<uint64_t> revokes{};
};

// A link that carries an association's packets is its main link. A medium with several ports may
// add side links to it, which carry only pieces of the large transfers of the end that asked for
// them. They break when it does, at the peer's end before the peer can have its next main link.
enum class Side : uint8_t { kNo, kOurs, kPeers };
inline constexpr size_t kMostSideLinks = 3;

// What the two ends of a link have agreed on.
struct LinkLimits {
  size_t largest_payload() const noexcept { return std::max<size_t>(eager_size, long_size); }

  const char* device;     // for the log
  size_t eager_size;      // the largest payload of a packet, within the bounds in wire.hpp
  size_t inject_bound;    // inject() takes payloads below this size
  uint32_t send_credits;  // packets that the peer has room for, from kLeastCredits to 65,535
  uint32_t receive_credits;
  uint32_t batch_length;  // a batch of more operations than this gains nothing
  // Whether the completion of a packet or a write shows that the peer's host has it.
  bool completes_on_arrival;
  // Whether a bad key may break it with no word in the Outcome of which work had that key.
  bool hides_faults = false;
  // Whether the peer must see each read and write, so that they have to travel as requests.
  bool peer_serves_rma;
  bool asks_for_keys = false;  // whether the peer's regions have other keys at its far end
  bool is_local = false;       // whether the peer is on this host, and so may share device memory
  // What it counts for against the endpoint's limit, past which idle links are closed.
  uint32_t weight = 1;
  // If it is above the eager size: the largest payload of a message if takes_long_packet().
  uint32_t long_size = 0;
  // If it may have side links: the least that is worth giving to one. It is above the eager size.
  uint32_t least_stripe = 0;
  uint32_t side_name = 0;  // the same at both ends of a side link
  uint16_t speed = 1;      // in any unit, as long as its side links have the same
  Side side = Side::kNo;
  bool needs_introduction = false;  // whether the peer has yet to be sent Channel::introduction()
};

// What a peer needs to read the buffers of a send.
struct Exposure {
  SmallVector<Segment> segments;
  bool readable = true;          // if not, the segments give only the lengths
  bool peer_may_revoke = false;  // with Packet::revokes, for the one segment's key
};

// What became of a closed link's work, in the numbers of Link::work_count().
struct Outcome {
  uint64_t done = 0;  // this and all before it. The fate of the rest is unknown, unless:
  // This has broken the link by its own fault, such as a bad key, and nothing after it was done.
  uint64_t faulty = UINT64_MAX;
  Status fault = Status::kOk;
};

// An ordered, reliable path to one peer, which may break at any time. Packets and writes arrive in
// the order of their calls. Two links to one peer may overtake each other, with two exceptions. A
// new link comes after all that had arrived on the earlier ones. And a kFollows comes after all
// that had arrived on the others, up to any kFollows there that has a later turn.
//
// A call that returns a Status answers in one of three ways. kOk: it is done, or under way. kAgain:
// there is no room now, and some later event of the channel will make room. Anything else: the link
// has broken. A fault of one operation alone, such as a bad buffer, goes into that one's `status`.
//
// A packet is in host memory. The buffers of an operation that has a `device` may not be, and the
// link must not touch them: if its hardware cannot reach them, it says so in expose() and pin().
//
// A link may use an operation's `attachment` and `order`, and its Access's `posted` and `staged`.
// Some calls take over an operation, which must be on no list. If they return kOk, it comes back
// exactly once, from take_completed(). Its status is then unchanged if its work was done, and
// FI_ECANCELED if the link broke before that was known. That may come before the kBroken event. Any
// other is its own fault, but for a receive's FI_EOPNOTSUPP: its data has to travel in packets.
class Link {
 public:
  const LinkLimits& limits() const noexcept { return limits_; }
  // Whether the channel has learned, perhaps on another thread, what a poll will report as kBroken.
  bool is_breaking() const noexcept { return breaking_.load(std::memory_order_relaxed); }

  // Both copy the packet, and keep it until it is known to have arrived. inject() is the path of a
  // small message: it has its arguments in registers, and is never in a batch. If it returns false,
  // it has done nothing: use send().
  virtual bool inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                      uint64_t data) noexcept = 0;
  virtual Status send(const Packet& packet) noexcept = 0;

  // Whether it has the room, for now, that makes a long packet quicker than a rendezvous.
  virtual bool takes_long_packet(Iovs /*payload*/) noexcept { return false; }

  // Between these two the link may collect its work, to hand it to the device at once.
  virtual void begin_batch() noexcept = 0;
  virtual Status end_batch() noexcept = 0;

  // Lets the peer read the buffers of a send. kOk also promises room for a packet that lists them.
  // If a buffer is bad it sets the send's status, and the send still has to be revoked.
  virtual Status expose(Context& send, Exposure& exposure) noexcept = 0;
  // Each exposed send is revoked before it ends, unless the link has closed. The first call says
  // whether no work is left to do for that, and otherwise the second takes the send.
  virtual bool try_revoke(Context& send) noexcept = 0;
  virtual Status revoke(Context& send) noexcept = 0;

  // Prepares the buffers of an operation that has an Access, for read() or write(). False if the
  // link cannot reach them, so that the data has to travel in packets, or if it has set the status
  // because one is bad. A receive has FI_RECV, and RMA has FI_READ or FI_WRITE. It holds for this
  // link alone.
  virtual bool pin(Context& operation) noexcept = 0;
  // These move the Access's bytes from `posted` on. After kAgain a part may be under way, and the
  // next call goes on. A read takes the operation, and a write does if `last` is set, even if they
  // set its status. After a write to a GPU with FI_DELIVERY_COMPLETE, confirm() shows it visible.
  virtual Status read(Context& operation) noexcept = 0;
  virtual Status write(Context& operation, bool last) noexcept = 0;
  // Whether read() and write() of this RMA would not have to wait for the keys of its regions on
  // the peer's port. If they would, it asks for those.
  virtual bool knows_keys(const Access& /*rma*/) noexcept { return true; }
  // For a link that `asks_for_keys`, before RMA starts or is repeated. kAgain until the peer has
  // answered, and then FI_ENOMEM if its port cannot reach a region. It never reports a break.
  virtual Status await_keys(const Access& /*rma*/) noexcept { return Status::kOk; }
  // How far its port is from the GPU of this region, in any unit.
  virtual unsigned distance_to(hmem::Region& /*region*/) { return 0; }
  // Asks for whatever side links it could have and lacks. It may be called for each large transfer.
  virtual void widen() noexcept {}
  // Takes the operation, and completes it once all earlier writes are in the peer's memory.
  virtual Status confirm(Context& operation) noexcept = 0;

  // After a kCompleted event, in the order in which they were taken. Null when none is left.
  Context* take_completed() noexcept { return completed_.pop_front(); }
  // The operations that it has taken and not completed.
  virtual List<Context>& pending() noexcept = 0;
  // The number of the last piece of work that it has accepted. A call may make several.
  virtual uint64_t work_count() const noexcept = 0;

  // Called at intervals. It finds out what has arrived, and frees its copies of that. Meanwhile, or
  // while something `awaits` the peer, it answers kAgain, and breaks if the peer's host has gone
  // silent. It needs nothing of the peer's process.
  virtual Status keep_alive(bool awaits) noexcept = 0;
  // kOk if all that was sent has reached the peer's host. Otherwise kAgain: poll, and ask again.
  virtual Status drain() noexcept = 0;
  // Ends the link, broken or not. The channel's polls say `more` until they have reported the
  // packets that had arrived, every operation that the link had taken, and lastly kClosed. Links
  // end in the order of these calls.
  virtual void close() noexcept = 0;

  // These two are for the kClosed event. The second gives the last packets that were sent, from the
  // first that may not have arrived.
  virtual Outcome outcome() const noexcept = 0;
  virtual Packets unconfirmed() = 0;

  // For whoever polls the channel.
  void* user = nullptr;
  uint64_t serial = 0;

 protected:
  ~Link() = default;

  LinkLimits limits_{};
  std::atomic<bool> breaking_{false};
  List<Context> completed_;
};

struct Event {
  enum class Kind : uint8_t {
    kPacket,     // `packet` has arrived on `link`. It is aligned, untrusted, and may even change
    kCompleted,  // `link` has operations for take_completed()
    kBroken,     // `link` has broken, because of `status`. Earlier packets may still follow
    kClosed,     // the last event of `link`, which is gone after release()
    // The rest are about `peer` and `association`.
    kConnected,    // the first event of `link`, whichever side asked for it
    kSideLink,     // the first event of `link`, before the kClosed of its main link
    kUnreachable,  // connect(), with no association, or reconnect() has failed with `status`
    kHandedOver,   // the peer has what reconnect() was to hand over
    kHandover,     // the peer has closed its endpoint, and has handed over the bytes in `packet`
  };

  Kind kind;
  bool resumes;  // of kConnected: the association has had a link before
  Status status;
  Link* link;
  Bytes packet;
  const PeerName* peer;
  AssociationId association;
  size_t sent_early;  // of kConnected: how many packets of send_early() have gone, oldest first
};

// The result of a poll. It fits in two registers.
struct Events {
  const Event* begin() const noexcept { return first; }
  const Event* end() const noexcept { return first + count; }

  const Event* first = nullptr;
  uint32_t count = 0;
  uint32_t more = 0;  // if not zero, poll again before sending anything
};

// Where a channel collects the events of a poll.
template <size_t Capacity>
class EventList {
 public:
  EventList() noexcept { clear(); }
  EventList(const EventList&) = delete;
  EventList& operator=(const EventList&) = delete;

  bool empty() const noexcept { return end_ == events_.data(); }
  size_t room() const noexcept { return events_.data() + Capacity - end_; }
  void clear() noexcept { end_ = events_.data(); }
  Events view(bool more) const noexcept {
    return {events_.data(), static_cast<uint32_t>(end_ - events_.data()), more};
  }

  // For a caller that fills in several events itself.
  Event* end() noexcept { return end_; }
  void extend_to(Event* end) noexcept { end_ = end; }

  // The caller fills in whatever else this kind of event has.
  Event& add(Event::Kind kind, Link* link) noexcept {
    end_->kind = kind;
    end_->link = link;
    return *end_++;
  }

 private:
  Event* end_;
  std::array<Event, Capacity> events_;
};

// An endpoint's presence on one medium. It makes and accepts links by itself, while the application
// computes, and wakes the ProgressSource that it was opened for when it has such news.
class Channel {
 public:
  virtual ~Channel() = default;

  // Unless this fails at once, kConnected or kUnreachable follows. FI_EHOSTUNREACH means that the
  // medium does not lead to this peer. After that, or a failure at once, the next channel may try.
  virtual Status connect(const PeerName& peer) = 0;
  // After connect(), offers a whole packet to be sent the moment that the link is up, as the
  // application may not call again for a long time. False if the channel does not take it. Another
  // connect() withdraws the offers.
  virtual bool send_early(const PeerName& peer, std::vector<std::byte> packet) = 0;

  // Asks for another link in place of one that has closed, unless one is on its way. The peer's
  // channel gives it without a call of the peer's. What had arrived on the earlier links is
  // reported before any packet of the new one. The channel tries for as long as an outage may last,
  // and its kUnreachable then has one of these:
  //
  //   FI_ECONNREFUSED   the peer's endpoint is gone, and there was no outage
  //   FI_ECONNABORTED   the peer has forgotten the association
  //   FI_EIO            the peer is gone, and what it has handed over is lost
  //   any other         the peer may be alive
  //
  // With a `handover` it tries instead to leave those bytes with the peer's channel, which ends the
  // association. If they are not taken, it makes a link after all. A medium whose links break only
  // when an association ends never has to make one.
  virtual void reconnect(const PeerName& peer, AssociationId association,
                         std::vector<std::byte> handover) = 0;
  // The association has ended, and its links have closed. A link for it that was already on its way
  // is still reported.
  virtual void forget(const PeerName& peer, AssociationId association) noexcept = 0;

  // What a peer has to know to reach this channel by other ports, and the same from a peer. The
  // second is untrusted.
  virtual Bytes introduction() const noexcept { return {}; }
  virtual void on_introduction(const PeerName& /*peer*/, AssociationId /*association*/,
                               Bytes /*introduction*/) {}
  // Polls may overlook side links that are not closing, unless this has had more trues than falses.
  // After a false they are looked at once more.
  virtual void watch_side_links(bool /*watch*/) noexcept {}

  // The events, and their packets, stay valid until release(), which must follow unless there are
  // none. One that is about a peer comes alone, with `more`, and again if it is not released.
  virtual Events poll() = 0;
  virtual void release() noexcept = 0;

  // After arm(), any event that the next poll misses makes one of the descriptors readable.
  virtual std::vector<int> descriptors() const = 0;
  virtual void arm() noexcept = 0;

  // A channel that has yet to meet a peer may say that polls would find nothing.
  bool needs_polls() const noexcept { return needs_polls_.load(std::memory_order_relaxed); }

 protected:
  std::atomic<bool> needs_polls_{true};
};

using Channels = std::vector<std::unique_ptr<Channel>>;

}  // namespace weft::rdm
