#pragma once

#include "prov/verbs/rdm/exposure.hpp"
#include "prov/verbs/rdm/own_receives.hpp"
#include "prov/verbs/rdm/serving.hpp"
#include "prov/verbs/send_queue.hpp"
#include "util/id_map.hpp"

namespace weft::verbs::rdm {

class Origin;
struct Peer;
struct Inlet;
// The lists that a connection may be on.
struct OfPeer;
struct Stalled;
struct Watched;
struct Throttled;
struct Open;
struct Successor;

// How far we are with our kFarewell.
enum class Parting : uint8_t { kNo, kWanted, kSaid, kArrived };

using Packets = std::vector<std::vector<std::byte>>;

// One queue pair to a peer: its credits, and the operations under way on it. The connection thread
// prepares it; from its hand-over on, it is under the endpoint's Progress.
class alignas(kCacheLine) Connection : public ListHook<OfPeer>,
                                       public ListHook<Stalled>,
                                       public ListHook<Watched>,
                                       public ListHook<Throttled>,
                                       public ListHook<Open>,
                                       public ListHook<Successor> {
 public:
  static size_t depth_on(const Device& device) noexcept {
    return std::min({256, device.limits.max_qp_wr, device.limits.max_cqe / 2});
  }

  // For the connection thread. send_early() returns how many went; the rest have to wait.
  void prepare(Rail& rail, ibv_qp* qp, const Hello& theirs) noexcept;
  size_t send_early(const Packets& packets) noexcept;

  Rail& rail() const noexcept { return *rail_; }
  uint32_t qp_number() const noexcept { return qp_number_; }
  size_t eager_size() const noexcept { return eager_size_; }
  bool failed() const noexcept { return error != Status::kOk; }
  // The status for an operation that the failure has ended. A bad key is one operation's fault: the
  // others have only lost their connection.
  Status fate_of(const Context& operation) noexcept {
    if (operation.status == Status::kOk || operation.status == Status::kCanceled) return error;
    if (error == Status::kNoAccess) error = Status::kConnectionReset;
    return operation.status;
  }
  bool takes_operations() const noexcept { return !failed() && parting < Parting::kSaid; }
  bool has_credits() const noexcept { return credits_ > kReservedCredits; }
  bool peer_serves_rma() const noexcept { return peer_serves_rma_; }
  uint32_t device_key(uint64_t key) const noexcept {
    return static_cast<uint32_t>(key >> key_shift_);
  }
  // Whether every operation that was started on it has ended.
  bool idle() const noexcept {
    return !sends_.awaits_any() && unanswered_.empty() && asked.empty() && revoking.empty();
  }
  bool is_receiving() noexcept;
  bool waits_for_peer() noexcept {
    return !idle() || is_receiving() || ListHook<Stalled>::linked();
  }
  // The first call in a process takes a moment.
  WindowSupport window_support() const noexcept {
    return rail_->trusts_peers() ? WindowSupport::kNone
                                 : probe_windows(rail_->device(), sends_.qp());
  }
  // What a buffer is cached with, so that sends and receives share one registration.
  int local_rights() const noexcept {
    return rail_->device().read_target_access() |
           (window_support() != WindowSupport::kNone ? IBV_ACCESS_MW_BIND : 0);
  }

  // The path of a small message: inline, unsignaled, and with nothing scarce.
  bool can_send_express(size_t size, bool inject) const noexcept {
    return size < (inject ? inline_bound_ : in_place_bound_) && has_credits() && !sends_.full() &&
           rail_->has_plenty_of_room();
  }
  [[gnu::always_inline]] Status send_express(const Header& header, const iovec& payload) noexcept {
    put_header(rail_->inline_packet(), header);
    --credits_;
    rail_->count_posted(1);
    const Status status = sends_.post(rail_->inline_request(payload), IBV_SEND_INLINE);
    if (status != Status::kOk) [[unlikely]] {
      rail_->count_retired(1);
    }
    return status;
  }

  // All that is posted between these two goes to the device in as few calls as can be.
  void open_chain() noexcept { sends_.open_chain(rail_->post_chain()); }
  Status close_chain() noexcept { return sends_.close_chain(); }
  const SendQueue& sends() const noexcept { return sends_; }

  bool can_post(size_t requests = 1) const noexcept {
    return !failed() && sends_.room() >= requests && rail_->has_room(requests);
  }
  Status post(ibv_send_wr& request, unsigned flags) noexcept;
  bool can_send(Op op, size_t size) const noexcept;
  Status send(const Header& header, Iovs payload, size_t size, bool signal,
              std::optional<uint32_t> invalidate = {}) noexcept;
  // Signaled RDMA of up to the eager size, through our own memory. What a read brings stays at
  // `staged` while its completion is handled.
  bool can_copy(size_t size, bool read) const noexcept;
  Status write_copy(const Segment& to, Iovs from) noexcept;
  Status read_copy(const Segment& from, std::byte*& staged) noexcept;
  Status post_receipt() noexcept;
  // The operation ends when the request just posted, which must be signaled, does.
  void await(Context& context) noexcept { sends_.await(context); }

  // Accounts for a packet that has arrived. Returns false if it gave back more than we had used.
  bool count_arrival(const Header& header) noexcept {
    owed_ += header.op != Op::kCredit ? 1 : 0;
    credits_ += header.credits;
    return credits_ <= their_window_;
  }
  bool is_owed(uint32_t credits) const noexcept { return credits_ + credits <= their_window_; }
  bool must_return_credits() const noexcept { return owed_ >= half_window_; }
  // Keeps the credit of the packet just counted. False if the peer cannot have had it.
  bool withhold_credit() noexcept;
  void restore_credits() noexcept;

  Status keep_alive() noexcept;
  // Whether it has been used since the last call.
  bool take_activity() noexcept;
  Status say_farewell() noexcept;
  bool farewell_has_arrived() const noexcept { return sends_.retired() >= farewell_; }

  // These call `ended` for each operation that they end.
  template <class Fn>
  void retire(const ibv_wc& completion, Fn ended) {
    const uint64_t before = sends_.retired();
    sends_.retire(completion, ended);
    release(before);
  }
  template <class Fn>
  void abandon(Status status, Fn ended) {
    const uint64_t before = sends_.retired();
    sends_.abandon(status, ended);
    release(before);
  }

  // Some devices cannot destroy a queue pair while a window is bound to it.
  void destroy_windows() noexcept;

  // Has the device say when all that was posted has reached the peer.
  Status request_receipt() noexcept;
  bool settled() const noexcept {
    return failed() || (sends_.all_arrived() && answers.empty() && replies.size() == 0);
  }

  List<Context>& awaited() noexcept { return sends_.awaited(); }
  List<Context>& unanswered() noexcept { return unanswered_; }

  // A send that waits for kDone gets an id; take_answered() is null for one that was never given.
  void expect_answer(Context& send);
  Context* find_unanswered(uint32_t id) const noexcept { return unanswered_by_id_.find(id); }
  Context* take_answered(uint32_t id) noexcept;
  Context* take_unanswered() noexcept {
    return unanswered_.empty() ? nullptr : take_answered(unanswered_.front().id);
  }

  std::unique_ptr<OwnReceives> own_receives;  // null where the rail's are shared
  Peer* peer = nullptr;
  const Origin* origin = nullptr;
  Status error = Status::kOk;
  bool deaf = false;  // it failed over a packet, so later ones are dropped
  Parting parting = Parting::kNo;
  bool heard_farewell = false;
  Inlet* inlet = nullptr;             // from its first unexpected message on
  std::vector<uint32_t> withdrawals;  // ids of cancelled sends, which the peer has yet to be told
  List<Context> pulls;                // receives with reads still to post
  List<Context> answers;              // receives that end once their kDone is posted
  List<Context> revoking;             // answered sends, with windows still to invalidate
  List<Context> wanting;              // receives that have yet to ask for a copy
  List<Context> filling;              // and those that have
  List<Exposure> copying;             // sends that have been asked for one
  bool rma_was_asked = false;         // real RDMA must not overtake what is in `asked`
  List<Context> asked;                // operations whose requests have all been sent
  Context* asking = nullptr;          // one, still in the backlog, of which some have
  uint32_t replies_due = 0;
  uint32_t silent_answers = 0;
  Serving serving;
  Replies replies;

 private:
  [[gnu::always_inline]] void put_header(std::byte* packet, const Header& header) noexcept {
    header.write_to(packet, static_cast<uint16_t>(std::exchange(owed_, 0)));
  }
  template <class Fn>
  Status counting_posts(Fn post) noexcept;
  void stage_early(const Packets& packets);
  bool can_take_buffer() const noexcept;
  Status post_buffer(ibv_send_wr& request, SendBuffer& buffer, bool signal) noexcept;
  Status post_copy(ibv_wr_opcode opcode, const Segment& remote, SendBuffer* buffer) noexcept;
  void release(uint64_t retired_before) noexcept;

  Rail* rail_ = nullptr;
  size_t inline_bound_ = 0;    // payloads below this go inline
  size_t in_place_bound_ = 0;  // and below this, if they are in one piece
  uint32_t credits_ = 0;       // packets that we may send
  uint32_t owed_ = 0;          // credits that we have yet to give back
  uint32_t half_window_ = 0;
  uint32_t their_window_ = 0;
  SendQueue sends_;
  uint32_t qp_number_ = 0;
  uint32_t eager_size_ = 0;
  uint8_t key_shift_ = 0;
  bool peer_serves_rma_ = false;
  uint32_t buffers_held_ = 0;
  uint32_t buffers_unsignaled_ = 0;
  List<SendBuffer> buffers_;
  uint32_t withheld_ = 0;
  uint64_t activity_ = 0;
  uint64_t farewell_ = 0;  // its number in the send queue
  uint32_t last_id_ = 0;
  List<Context> unanswered_;
  IdMap<Context> unanswered_by_id_;
  std::vector<std::byte> early_bytes_;
  Handle<ibv_mr> early_region_;
};

}  // namespace weft::verbs::rdm
