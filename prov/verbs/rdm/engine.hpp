#pragma once

#include "core/progress.hpp"
#include "core/sinks.hpp"
#include "prov/verbs/domain.hpp"
#include "prov/verbs/rdm/connector.hpp"
#include "prov/verbs/rdm/inbox.hpp"
#include "prov/verbs/rdm/peers.hpp"

namespace weft::verbs::rdm {

// The protocol of an RDM endpoint, under its own Progress unless it shares a context. Each step has
// its file.
//
// Handling a completion never posts anything. It puts its connection on the stalled list, and
// tend() then does whatever those connections are waiting to do.
class alignas(kCacheLine) Engine final : public ProgressSource, public Observed {
 public:
  Engine(Domain& domain, const fi_info& info, const Port& port, uint16_t number);

  Progress& lock() noexcept { return *progress_; }
  Connector& connector() noexcept { return connector_; }
  std::atomic<size_t>& min_multi_receive() noexcept { return inbox_->min_multi_receive; }

  // engine.cpp. Sharing comes before all else; `inbox` may be null.
  void share(Progress& progress, Inbox* inbox) noexcept;
  void start(Av& av);
  void report_sends_to(Held& held, const Sinks& sinks) noexcept;
  // `forced` is for the flags of shared receives, which were posted without knowing the endpoint.
  void report_receives_to(Held& held, const Sinks& sinks, uint64_t forced) noexcept;
  // These discard operations, but give what has been sent some time to arrive. An endpoint lingers
  // and then stops; a context of a scalable one stops its own direction.
  void linger();
  void stop();
  void stop_sending();
  void stop_receiving();

  // poll.cpp
  void progress() override;

  // The connection for a send that can leave at once, without a context. Otherwise null.
  [[gnu::always_inline]] Connection* express_route(const Transfer& transfer) const noexcept {
    if (transfer.iovs.size() != 1 || (transfer.flags & (kNotExpress | FI_MORE)) != 0)
      return nullptr;
    if (connector_.has_mail()) return nullptr;  // it may say that this connection is lost
    const Peer* peer = peers_.for_express(transfer.address);
    Connection* route = peer != nullptr ? peer->express : nullptr;
    const bool inject = (transfer.flags & FI_INJECT) != 0;
    return route != nullptr && route->can_send_express(transfer.iovs[0].iov_len, inject) ? route
                                                                                         : nullptr;
  }
  [[gnu::always_inline]] Status send_express(Held& /*held*/, Connection& route,
                                             const Transfer& transfer) noexcept {
    count_message(counters_.sent_inline, transfer.iovs[0].iov_len);
    const Status status = route.send_express(
        Header::for_message(transfer.flags, transfer.tag, transfer.data), transfer.iovs[0]);
    if (status != Status::kOk) [[unlikely]] {
      fail(route, status);
    } else {
      tx_.report_sent(transfer.user, transfer.flags);
    }
    return status;
  }

  // send.cpp
  Status send(Held& held, const Transfer& transfer);
  Status access(Held& held, const Transfer& transfer, const Access& access);
  void post_held(Held& held);

  [[gnu::always_inline]] Status receive(Held& held, const Transfer& transfer) {
    const Origin* source = nullptr;
    if (!find_source(transfer.address, source)) return Status::kInvalid;
    Context* receive = inbox_->make_receive(held, transfer, source);
    if (receive == nullptr) return Status::kInvalid;
    if ((transfer.flags & FI_MULTI_RECV) != 0) return post_multi(held, *receive);
    return inbox_->unexpected((transfer.flags & FI_TAGGED) != 0).empty()
               ? inbox_->post(held, *receive)
               : receive_parked(held, *receive);
  }

  // cancel.cpp. `directions` has FI_SEND, FI_RECV or both.
  Status cancel(Held& held, const void* user, uint64_t directions);

  // probe.cpp
  static bool is_probe(const Transfer& transfer) noexcept {
    return (transfer.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) != 0;
  }
  Status probe(Held& held, const Transfer& transfer);

  // stat.cpp
  fi_weft_counters counters() const noexcept;

 private:
  static constexpr int kPollBatch = 16;
  static constexpr uint64_t kAnswered = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
  static constexpr uint64_t kRemoteCompletions = FI_TRANSMIT_COMPLETE | kAnswered;
  static constexpr uint64_t kNotExpress = kRemoteCompletions | FI_FENCE;

  // What an endpoint has on one rail.
  struct Lane {
    Rail* rail = nullptr;
    IdMap<Connection> by_qp_number;
    List<Connection, Successor> successors;
    bool broken = false;
  };

  // It stands for an answer, and is no receive of the application's.
  static bool is_silent(const Context& receive) noexcept {
    return (receive.flags & (FI_MSG | FI_TAGGED)) == 0;
  }

  // Ends an operation, as its status says.
  void finish(Held& held, Context& context) noexcept {
    context.attachment.reset();
    const bool receive = (context.flags & FI_RECV) != 0;
    if (receive && (context.whole != nullptr || !plain_receives_)) [[unlikely]] {
      return finish_unusual_receive(held, context);
    }
    (receive ? rx_ : tx_).report(context);
    held.free_context(context);
  }
  void finish(Held& held, Context& context, Status status) noexcept {
    context.status = status;
    finish(held, context);
  }

  // engine.cpp
  template <class Predicate>
  bool settle(Predicate settled);
  template <class Predicate>
  bool end_connections(Held& held, Predicate doomed);
  void flush_sends();

  // poll.cpp
  bool rearm_and_poll() override;
  void poll_members(Held& held);
  bool poll(Held& held);
  bool poll_once(Held& held);
  bool poll_lane(Held& held, Lane& lane);
  void on_completions(Held& held, Lane& lane, std::span<const ibv_wc> batch);
  bool receive_plainly(Held& held, Connection& connection, Bytes packet) noexcept;
  void on_completion(Held& held, Lane& lane, const ibv_wc& completion);
  void on_own_receive(Held& held, Connection& connection, const ibv_wc& completion);
  // Null for the late completions of a queue pair that is gone.
  [[gnu::always_inline]] Connection* find_connection(Held& held, Lane& lane,
                                                     const ibv_wc& completion) {
    Connection* connection = lane.by_qp_number.find(completion.qp_num);
    if (connection == nullptr) [[unlikely]] {
      return find_new_connection(held, lane, completion);
    }
    return connection;
  }
  Connection* find_new_connection(Held& held, Lane& lane, const ibv_wc& completion);
  void on_sent(Held& held, Connection& connection, const ibv_wc& completion);
  void on_packet(Held& held, Connection& connection, Bytes packet, const ibv_wc& completion);
  void on_offer(Held& held, Connection& connection, const Header& header, Bytes payload);
  void on_message(Held& held, Connection& connection, const Header& header, Bytes payload);
  void stall(Connection& connection) noexcept {
    if (!connection.ListHook<Stalled>::linked()) stalled_.push_back(connection);
  }
  void tend(Held& held);
  bool tend_and_follow_up(Held& held);
  bool poll_lanes(Held& held);
  bool flush(Held& held, Connection& connection);
  void close_chain(Held& held, Connection& connection) noexcept;
  void send_control(Connection& connection, const Header& header) noexcept;

  // poll_chain.cpp
  bool poll_chain(Held& held, Lane& lane);
  bool poll_each_cq(Held& held, Lane& lane);

  // membership.cpp
  void read_mail(Held& held);
  void adopt(Held& held, const Notice& notice);
  void update_express(Peer& peer) const noexcept;
  Lane& lane_of(const Connection& connection) noexcept;
  void fail(Connection& connection, Status status) noexcept;
  void fail_deaf(Connection& connection, Status status) noexcept;
  void fail_for_violation(Connection& connection, const char* what);
  void fail_lane(Lane& lane, int error);
  void unlist(Connection& connection) noexcept;
  void tear_down(Held& held, Connection& connection);
  size_t end_operations(Held& held, Connection& connection) noexcept;
  void fail_backlog(Held& held, Peer& peer, Status status) noexcept;

  // stat.cpp
  void fill_in(stat_wire::Answer& answer) override;
  void ask_for_waits() noexcept override { connector_.post_question(); }
  void list_waits();

  // keep_alive.cpp
  void watch(Connection& connection) noexcept {
    if (connection.ListHook<Watched>::linked()) return;
    watched_.push_back(connection);
    connector_.want_ticks(true);
  }
  void on_tick() noexcept;

  // farewell.cpp
  void count_open(Connection& connection) noexcept;
  void uncount_open(Connection& connection) noexcept;
  void close_idle_beyond(size_t limit) noexcept;
  void leave(Connection& connection) noexcept;
  void on_farewell(Connection& connection) noexcept;
  bool part(Held& held, Connection& connection);
  void reroute(Held& held, Peer& peer) noexcept;

  // flood.cpp
  void throttle(Connection& flooder);
  void release(Parked& message) noexcept;
  void lift_throttles() noexcept;

  // cancel.cpp
  bool cancel_receive(Held& held, const void* user) noexcept;
  bool cancel_queued(Held& held, Peer& peer, const void* user) noexcept;
  bool cancel_sent(Peer& peer, const void* user);
  bool post_withdrawals(Connection& connection) noexcept;
  void on_withdrawal(Held& held, Connection& connection, uint32_t id);

  // send.cpp
  Status dial(Peer& peer);
  Peer* catch_up(Held& held, const Transfer& transfer);
  Status submit(Held& held, const Transfer& transfer, const Access* access);
  void start_or_enqueue(Held& held, Peer& peer, Context& send);
  void hold_for(Peer* peer) noexcept;
  bool can_hand_early(const Peer& peer, const Context& send) const noexcept;
  void enqueue(Peer& peer, Context& send);
  bool flush_backlog(Held& held, Connection& route);
  bool try_start(Held& held, Connection& route, Context& send);
  void send_eager(Held& held, Connection& route, Context& send);

  // receive.cpp
  // Leaves `source` alone if any will do. False for an address that is not in the AV.
  [[gnu::always_inline]] bool find_source(fi_addr_t address, const Origin*& source) {
    if (!directed_ || address == FI_ADDR_UNSPEC) return true;
    const Peer* peer = peers_.find(address);
    if (peer != nullptr) source = peer->origin.get();
    return peer != nullptr;
  }
  Status receive_parked(Held& held, Context& receive);
  void on_unusual_message(Held& held, Connection& from, Context* multi, Header header,
                          Bytes payload);
  void answer_silently(Held& held, Connection& from, uint32_t id, Status status);
  static void deliver_now(Held& held, Context& receive, Parked& message);
  void deliver(Held& held, Context& receive, Parked& message);
  void deliver(Held& held, Context& receive, const Origin* origin, Connection* from,
               const Header& header, Bytes payload);
  void finish_unusual_receive(Held& held, Context& receive) noexcept;
  Detail describe_source(const Origin* origin) noexcept;

  // multi_receive.cpp
  Context& carve(Held& held, Context& whole, size_t message_size);
  Status post_multi(Held& held, Context& whole);
  void finish_part(Held& held, Context& part, Detail detail) noexcept;
  void release_multi(Held& held, Context& whole) noexcept;

  // rma.cpp
  bool start_rdma(Held& held, Connection& route, Context& operation);
  void on_written(Connection& connection, const Header& header) noexcept;

  // ask.cpp
  bool ask(Connection& route, Context& operation) noexcept;
  void on_reply(Held& held, Connection& connection, const Header& header, Bytes payload);

  // serve.cpp
  void on_request(Connection& connection, const Header& header, Bytes payload);
  bool serve(Serving& serving, const Request& request, const std::byte* operands,
             std::byte* result);
  void end_serving(Connection& connection, const Header& header, const Request& request) noexcept;
  void report_remote(const Connection& connection, uint64_t flags, size_t size,
                     uint64_t data) noexcept;
  bool post_replies(Connection& connection) noexcept;

  // offer.cpp
  static bool can_offer(const Connection& route, const Context& send) noexcept;
  void send_offer(Held& held, Connection& route, Context& send);
  void on_done(Held& held, Connection& connection, const Header& header, const ibv_wc& completion);
  void conclude(Held& held, Connection& connection, Context& send, Status verdict) noexcept;
  bool post_revocations(Connection& connection) noexcept;
  void on_revoked(Held& held, Connection& connection, Exposure& exposure) noexcept;

  // pull.cpp
  void start_pull(Held& held, Context& receive, Connection& from, uint8_t flags,
                  const Offer& offer);
  bool post_pulls(Connection& connection);
  void answer(Context& receive, Connection& connection) noexcept;
  bool post_answers(Held& held, Connection& connection);

  // copying.cpp
  bool post_copy_requests(Connection& connection) noexcept;
  void on_copy_request(Connection& connection, const Header& header);
  bool post_chunks(Connection& connection) noexcept;
  void on_chunk(Connection& connection, Bytes payload);

  // probe.cpp
  Status peek(Held& held, const Transfer& transfer);

  Progress own_progress_;  // first, so that registrations outlive the queue pairs
  Progress* progress_ = &own_progress_;
  Peers peers_;
  Sinks tx_;
  Sinks rx_;
  fi_weft_counters counters_{};
  bool directed_;
  bool names_sources_;
  bool reports_strangers_;
  bool plain_receives_ = true;  // they need no source, and no forced flags
  bool sending_ = false;
  bool stopping_ = false;
  bool has_pulled_ = false;  // since tend_and_follow_up() last looked
  uint64_t forced_on_receives_ = 0;
  size_t backlog_limit_;
  size_t handed_early_ = 0;  // over all peers
  size_t most_open_;
  size_t open_count_ = 0;
  Domain& domain_;
  RegistrationCache& cache_;
  Peer* holding_ = nullptr;  // its backlog is what FI_MORE has held back, and its route is stalled
  List<Context> chained_;    // sends that end when the open chain has been posted
  List<Connection, Stalled> stalled_;
  List<Connection, Watched> watched_;
  List<Connection, Throttled> throttled_;
  List<Connection, Open> open_;  // those that could be closed, longest unused first
  std::array<Lane, kMaxRails> lanes_;
  Inbox* inbox_ = &own_inbox_;
  Inbox own_inbox_;
  BlockCache reply_blocks_;
  std::list<CompletionChannel> channels_;
  Rails rails_;
  Connector connector_;
};

}  // namespace weft::verbs::rdm
