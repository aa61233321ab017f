#pragma once

#include "prov/rdm/credits.hpp"
#include "prov/rdm/inlet.hpp"
#include "prov/rdm/resend_queue.hpp"
#include "prov/rdm/scheduler.hpp"
#include "prov/rdm/stripes/stripes.hpp"
#include "util/ring.hpp"

namespace weft::rdm {

// An association's packets in both directions, once each and in order, over one link after another.
// This is all that the protocols see of their association.
//
// A link that breaks gives back the packets that may not have arrived. The next link starts with a
// kResume, which has the number of the first of them, and they follow. The peer skips those that it
// has taken, so neither side waits for the other's process.
class Flow {
 public:
  enum class Phase : uint8_t {
    kDown,       // it has no link
    kBroken,     // its link has to be closed
    kResuming,   // it has a new link, and sends kResume once the earlier ones have closed
    kRepairing,  // RMA is repeated, and then packets are resent
    kUp,
  };

  Flow(Scheduler& scheduler, Scheduler::Task& task, const PeerName& peer) noexcept
      : scheduler_(scheduler), task_(task), peer_(peer) {}

  Phase phase() const noexcept { return phase_; }
  // Whether the protocols may send, and use the link.
  bool is_up() const noexcept { return phase_ == Phase::kUp; }
  Link& link() const noexcept { return *link_; }
  const LinkLimits& limits() const noexcept { return limits_; }
  const PeerName& peer() const noexcept { return peer_; }

  // Has the association flushed after the current poll.
  void schedule() noexcept { scheduler_.add(task_); }
  // The same, outside a poll.
  void schedule_and_wake() noexcept { scheduler_.add_and_wake(task_); }
  Scheduler& scheduler() const noexcept { return scheduler_; }

  // Closes any other link. This one has already carried `sent_early` packets.
  void attach(Link& link, size_t sent_early) noexcept;
  // The first cause stands. The next flush closes the link, as this may be amid a poll.
  void on_broken(const Link& link, Status cause) noexcept;
  // Returns whether there was such a link, which may be a side link.
  // The channel has to be polled for its last events.
  bool close_broken_link() noexcept;
  // Returns whether the link was the one that we sent on.
  bool on_closed(Link& link) noexcept;
  bool has_open_links() const noexcept { return open_links_ != 0; }
  uint64_t links_had() const noexcept { return links_had_; }
  Status cause_of_break() const noexcept { return cause_of_break_; }

  // Null unless the link, or the one that is closing, has had a side link.
  Stripes* stripes() const noexcept { return stripes_.get(); }
  // The same for a transfer of this size, which gets null too if it is too small to gain from them.
  Stripes* stripes_for(size_t size) noexcept {
    if (limits_.least_stripe == 0 || size / 2 < limits_.least_stripe) return nullptr;
    return link_->widen(), stripes();
  }
  void attach_side(Channel& channel, Link& side);
  // Call after any use of the stripes. Returns whether they have nothing left to post.
  bool flush_stripes() noexcept;
  // For after their events: gives up the link if they have found that it must go.
  void heed_stripes() noexcept;
  void drop_stripes() noexcept { stripes_.reset(); }

  // The fast path sends a small message without an operation. Its association opens it while
  // nothing is queued, and a break closes it.
  void open_fast_path(bool open) noexcept;
  [[gnu::always_inline]] bool can_inject(size_t size, bool is_inject) const noexcept {
    return size < (is_inject ? inject_bound_ : send_bound_) && has_credits();
  }
  [[gnu::always_inline]] bool inject(Header header, const iovec& payload) noexcept {
    header.credits = credits_.owed();
    if (!link_->inject(payload.iov_base, payload.iov_len, header.first_word(), header.tag,
                       header.data)) [[unlikely]] {
      return false;
    }
    credits_.spend(1);
    return true;
  }

  // Whether there is a credit for a packet that starts an operation.
  bool has_credits() const noexcept { return credits_.can_start_operation(); }
  // False if the packet has to wait: for a credit, for room, or for the flow to be up.
  bool send(const Packet& packet) noexcept { return is_up() && transmit(packet); }
  // The same for a packet that has no number, and so need not wait for the end of a repair.
  bool send_unnumbered(const Packet& packet) noexcept {
    return phase_ >= Phase::kRepairing && transmit(packet);
  }
  // Takes the answer of a call to the link, records a break, and returns whether it was kOk.
  bool check(Status status) noexcept;
  // Makes calls to the link for an operation that has an Access, and notes which work is its own.
  template <class Fn>
  bool post_for(Context& operation, Fn post) noexcept;
  // Has the next flush send a packet that has no payload and belongs to no operation.
  void queue_control(const Header& header);
  bool has_control() const noexcept { return control_ && !control_->empty(); }

  // If the first returns true, the second must follow, with the protocols' packets between them.
  // It returns whether the flow has nothing of its own left to send.
  bool begin_flush() noexcept;
  bool end_flush() noexcept;
  bool is_flushing() const noexcept { return flushing_; }
  // For a flush while it is repairing. Returns how many packets went.
  size_t resend() noexcept;
  void flush_control() noexcept;

  // How many numbered packets have been sent, and how many of them need no resending.
  uint64_t sent() const noexcept { return position() + resends_.size(); }
  uint64_t position() const noexcept { return credits_.position(); }
  // How many of them the peer had taken when it resumed on this link, once it has said so.
  std::optional<uint64_t> peer_position() const noexcept { return peer_position_; }
  ResendQueue& resends() noexcept { return resends_; }
  // The packets that the peer may lack, in the form of a handover.
  std::vector<std::byte> unsent();

  // Accounts for a packet, and returns whether it is to be handled. `from` is null for a handover.
  bool admit(const Link* from, const Header& header) noexcept;
  // The serial number of the link that brought the packet just admitted.
  uint64_t admitting_link() const noexcept { return inlet_.link(); }
  // admit() in steps, for the fast path of numbered packets. The second is for each packet, and
  // changes nothing if it returns false. The third is for all of them.
  [[gnu::always_inline]] bool admits_at_once(const Link* from) const noexcept {
    return from == fast_inlet_;
  }
  [[gnu::always_inline]] bool take_credits(uint32_t credits) noexcept {
    return credits_.is_owed(credits) && (credits_.count_arrival(0, credits), true);
  }
  [[gnu::always_inline]] void count_admitted(uint32_t packets) noexcept {
    credits_.count_arrival(packets, 0);
    inlet_.count(packets);
    if (credits_.must_return()) [[unlikely]] {
      schedule();
    }
  }

  // Keeps the credit of the packet just admitted, to slow the peer down, until restore_credits().
  void withhold_credit() noexcept;
  void restore_credits() noexcept;
  bool withholds_credits() const noexcept { return credits_.withholds(); }

  // A number that any use changes.
  uint64_t activity() const noexcept { return link_->work_count() + inlet_.taken(); }

  // Gives up for good. The first cause stands, and the next flush ends the association.
  void fail(Status cause) noexcept;
  // For a packet that could not be handled. Later ones are dropped, or they would overtake it.
  void fail_and_drop_packets(Status cause) noexcept;
  // For a packet that breaks the protocol. `what` completes "the peer sent".
  void reject(const char* what) noexcept;
  bool failed() const noexcept { return error_ != Status::kOk; }
  Status error() const noexcept { return error_; }
  // Whether it has failed over a packet that the peer did nothing wrong in sending.
  bool has_lost_packets() const noexcept { return drops_packets_ && error_ != Status::kProtocol; }

 private:
  bool transmit(Packet packet) noexcept;
  void leave_link() noexcept;
  void on_resume(const Link* from, uint64_t serial, const Header& header) noexcept;
  void update_fast_inlet() noexcept;

  Link* link_ = nullptr;
  size_t inject_bound_ = 0;  // both are zero while the fast path is closed
  size_t send_bound_ = 0;
  Credits credits_;
  const Link* fast_inlet_ = nullptr;  // the link, while each of its packets is simply the next
  Inlet inlet_;
  Phase phase_ = Phase::kDown;
  bool drops_packets_ = false;
  bool flushing_ = false;
  Status error_ = Status::kOk;
  Status cause_of_break_ = Status::kOk;
  uint32_t open_links_ = 0;
  uint64_t links_had_ = 0;
  const Link* sent_on_ = nullptr;
  uint64_t acknowledged_ = 0;  // as of the last link that we sent on
  std::optional<uint64_t> peer_position_;
  LinkLimits limits_{};
  ResendQueue resends_;
  std::unique_ptr<Ring<Header>> control_;  // most flows never need it
  std::unique_ptr<Stripes> stripes_;
  Scheduler& scheduler_;
  Scheduler::Task& task_;
  const PeerName& peer_;
};

template <class Fn>
bool Flow::post_for(Context& operation, Fn post) noexcept {
  if (phase_ < Phase::kRepairing) return false;
  KeptAccess& access = *operation.access;
  const uint64_t before = link_->work_count();
  const bool posted = post();
  if (const uint64_t after = link_->work_count(); after != before) {
    if (access.last_work == 0) access.first_work = before + 1;
    access.last_work = after;
  }
  return posted;
}

}  // namespace weft::rdm
