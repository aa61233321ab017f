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

struct Packet {
  Header header;
  Iovs payload{};
  size_t size = 0;  // of the payload, which is LinkLimits::eager_size at most
  // If set, the link takes this operation, and completes it when the packet has been sent.
  Context* completes = nullptr;
  // A key of the peer's that the packet's arrival may revoke, to save the peer that work.
  std::optional<uint64_t> revokes{};
};

// What the two ends of a link have agreed on.
struct LinkLimits {
  std::string_view device;  // for the log
  size_t eager_size;        // the largest payload of a packet, from kLeastEagerSize to 1 MiB
  size_t inject_bound;      // inject() takes payloads below this size
  uint32_t send_credits;    // packets that the peer has room for, from kLeastCredits to 65,535
  uint32_t receive_credits;
  uint32_t batch_length;  // a batch of more operations than this gains nothing
  // Whether the completion of a packet or a write shows that the peer's host has it.
  bool completes_on_arrival;
  // Whether the peer must see each read and write, so that they have to travel as requests.
  bool peer_serves_rma;
  // Whether closing it frees enough to be worth doing while the peer is idle.
  bool may_close_when_idle;
};

// What a peer needs to read the buffers of a send.
struct Exposure {
  SmallVector<Segment> segments;
  bool readable = true;          // if not, the segments give only the lengths
  bool peer_may_revoke = false;  // with Packet::revokes, for the one segment's key
};

// An ordered, reliable path to one peer, which may break at any time. Packets and writes arrive in
// the order of their calls.
//
// A call that returns a Status answers in one of three ways. kOk: it is done, or under way. kAgain:
// there is no room now, and some later event of the channel will make room. Anything else: the link
// has broken. A fault of one operation alone, such as a bad buffer, goes into that one's `status`.
//
// A link may use an operation's `attachment` and `order`, and its Access's `posted` and `staged`.
// Some calls take over an operation, which must be on no list. If they return kOk, it comes back
// exactly once, from take_completed(). Its status is then unchanged if its work was done,
// FI_ECANCELED if the link ended before that was known, and else the fault with which it broke the
// link. One whose work was not done may come back before the kBroken event.
class Link {
 public:
  const LinkLimits& limits() const noexcept { return limits_; }
  // Whether the channel has learned, perhaps on another thread, what a poll will report as kBroken.
  bool is_breaking() const noexcept { return breaking_.load(std::memory_order_relaxed); }

  // Both copy the payload. inject() is the path of a small message: it has its arguments in
  // registers, and is never in a batch. If it returns false, it has done nothing: use send().
  virtual bool inject(uint64_t first_word, uint64_t tag, uint64_t data, const void* payload,
                      size_t size) noexcept = 0;
  virtual Status send(const Packet& packet) noexcept = 0;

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
  // because one is bad. A receive has FI_RECV, and RMA has FI_READ or FI_WRITE.
  virtual bool pin(Context& operation) noexcept = 0;
  // These move the Access's bytes. After kAgain a part may be under way, and the next call goes on.
  // A read takes the operation, and a write does if `last` is set.
  virtual Status read(Context& operation) noexcept = 0;
  virtual Status write(Context& operation, bool last) noexcept = 0;
  // Takes the operation, and completes it once all earlier writes are in the peer's memory.
  virtual Status confirm(Context& operation) noexcept = 0;

  // After a kCompleted event, in the order in which they were taken. Null when none is left.
  Context* take_completed() noexcept { return completed_.pop_front(); }
  // The operations that it has taken and not completed.
  virtual List<Context>& pending() noexcept = 0;
  // A number that grows with all work, and so shows whether the link has been used.
  virtual uint64_t work_count() const noexcept = 0;

  // Called at intervals while something waits for the peer. It breaks the link if the peer's host
  // has gone silent, and needs nothing of the peer's process.
  virtual Status keep_alive() noexcept = 0;
  // kOk if all that was sent has reached the peer's host. Otherwise kAgain: poll, and ask again.
  virtual Status drain() noexcept = 0;
  // Ends the link, broken or not. The channel's polls say `more` until they have reported the
  // packets that had arrived, every operation that the link had taken, and lastly kClosed.
  virtual void close() noexcept = 0;

  void* user = nullptr;  // for whoever polls the channel

 protected:
  ~Link() = default;

  LinkLimits limits_{};
  std::atomic<bool> breaking_{false};
  List<Context> completed_;
};

struct Event {
  enum class Kind : uint8_t {
    kPacket,       // `packet` has arrived on `link`. It is aligned, untrusted, and does not change
    kCompleted,    // `link` has operations for take_completed()
    kBroken,       // `link` has broken, because of `status`. Earlier packets may still follow
    kClosed,       // the last event of `link`, which is gone after release()
    kConnected,    // the first event of `link`, whichever side asked for it. It leads to `peer`
    kUnreachable,  // connect() to `peer` has failed with `status`
  };

  Kind kind;
  Status status;
  Link* link;
  Bytes packet;
  const PeerName* peer;
  size_t sent_early;  // of kConnected: how many packets of send_early() have gone, oldest first
};

// The result of a poll. It fits in two registers.
struct Events {
  const Event* begin() const noexcept { return first; }
  const Event* end() const noexcept { return first + count; }

  const Event* first = nullptr;
  uint32_t count = 0;
  bool more = false;  // poll again before sending anything
};

// An endpoint's presence on one medium. It makes and accepts links by itself, while the application
// computes, and wakes the ProgressSource that it was opened for when it has such news.
class Channel {
 public:
  virtual ~Channel() = default;

  // Unless this fails at once, kConnected or kUnreachable follows. FI_EHOSTUNREACH means that the
  // medium does not lead to this peer. Given at once, it lets the next channel try.
  virtual Status connect(const PeerName& peer) = 0;
  // After connect(), offers a whole packet to be sent the moment that the link is up, as the
  // application may not call again for a long time. False if the channel does not take it. Another
  // connect() withdraws the offers.
  virtual bool send_early(const PeerName& peer, std::vector<std::byte> packet) = 0;

  // The events, and their packets, stay valid until release(), which must follow unless there are
  // none. A kConnected or kUnreachable comes alone, and comes again if it is not released.
  virtual Events poll() = 0;
  virtual void release() noexcept = 0;

  // After arm(), any event that the next poll misses makes one of the descriptors readable.
  virtual std::vector<int> descriptors() const = 0;
  virtual void arm() noexcept = 0;
};

using Channels = std::vector<std::unique_ptr<Channel>>;

}  // namespace weft::rdm
