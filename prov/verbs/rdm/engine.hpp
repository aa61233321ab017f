#pragma once

#include "core/completions.hpp"
#include "core/progress.hpp"
#include "prov/verbs/domain.hpp"
#include "prov/verbs/rdm/connector.hpp"
#include "prov/verbs/rdm/inbox.hpp"
#include "prov/verbs/rdm/peers.hpp"

namespace weft::verbs::rdm {

// The protocol of an RDM endpoint, under the endpoint's own Progress. Each step has its file.
//
// Handling a completion never posts anything. It puts its connection on the stalled list, and
// tend() then does whatever those connections are waiting to do.
class Engine {
 public:
  Engine(Domain& domain, const fi_info& info);

  Progress& progress() noexcept { return progress_; }
  Connector& connector() noexcept { return connector_; }

  // engine.cpp. Either queue may be null, and then nothing may be posted in that direction.
  void start(Av& av, Completions* tx, Completions* rx);
  // Discards all operations, but gives what has been sent some time to arrive.
  void stop();

  // poll.cpp
  void drive();

  // The connection for a send that can leave at once, without a context. Otherwise null.
  [[gnu::always_inline]] Connection* express_route(const Transfer& transfer) const noexcept {
    if (transfer.iovs.size() != 1 || (transfer.flags & kRemoteCompletions) != 0) return nullptr;
    if (connector_.has_mail()) return nullptr;  // it may say that this connection is lost
    const Peer* peer = peers_.remembered(transfer.address);
    Connection* route = peer != nullptr ? peer->express : nullptr;
    return route != nullptr && route->can_send_express(transfer.iovs[0].iov_len) ? route : nullptr;
  }
  [[gnu::always_inline]] Status send_express(Held& /*held*/, Connection& route,
                                             const Transfer& transfer) noexcept {
    const Status status = route.send_express(
        Header::for_message(transfer.flags, transfer.tag, transfer.data), transfer.iovs[0]);
    if (status != Status::kOk) [[unlikely]] {
      fail(route, status);
    } else if ((transfer.flags & FI_COMPLETION) != 0) {
      tx_->report_sent(transfer.user, transfer.flags);
    }
    return status;
  }

  // send.cpp
  Status send(Held& held, const Transfer& transfer);

  // receive.cpp
  Status receive(Held& held, const Transfer& transfer);
  Status cancel(Held& held, const void* user);

  // probe.cpp: a receive with FI_PEEK, FI_CLAIM or FI_DISCARD
  Status probe(Held& held, const Transfer& transfer);

 private:
  static constexpr uint64_t kAnswered = FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
  static constexpr uint64_t kRemoteCompletions = FI_TRANSMIT_COMPLETE | kAnswered;

  // What an endpoint has on one rail.
  struct Lane {
    Rail* rail = nullptr;
    IdMap<Connection> by_qp_number;
    bool broken = false;
  };

  // Ends an operation, as its status says.
  void finish(Held& held, Context& context) noexcept {
    context.attachment.reset();
    if (Completions* queue = (context.flags & FI_RECV) != 0 ? rx_ : tx_) queue->report(context);
    held.free_context(context);
  }
  void finish(Held& held, Context& context, Status status) noexcept {
    context.status = status;
    finish(held, context);
  }

  // poll.cpp
  void poll(Held& held);
  bool poll_lane(Held& held, Lane& lane);
  bool poll_chain(Held& held, Lane& lane);
  void on_own_receive(Held& held, Connection& connection, const ibv_wc& completion);
  Connection* find_connection(Held& held, Lane& lane, const ibv_wc& completion);
  Connection* find_new_connection(Held& held, Lane& lane, const ibv_wc& completion);
  void on_sent(Held& held, Connection& connection, const ibv_wc& completion);
  void on_packet(Held& held, Connection& connection, Bytes packet);
  void on_message(Held& held, Connection& connection, const Header& header, Bytes payload);
  void stall(Connection& connection) noexcept {
    if (!connection.ListHook<Stalled>::linked()) stalled_.push_back(connection);
  }
  void tend(Held& held);
  bool flush(Held& held, Connection& connection);

  // membership.cpp
  void read_mail(Held& held);
  void adopt(Held& held, const Notice& notice);
  void update_express(Peer& peer) const noexcept;
  Lane& lane_of(const Connection& connection) noexcept;
  void fail(Connection& connection, Status status) noexcept;
  void fail_for_violation(Connection& connection, const char* what);
  void fail_lane(Lane& lane, int error);
  void tear_down(Held& held, Connection& connection);
  void fail_backlog(Held& held, Peer& peer, Status status) noexcept;

  // send.cpp
  bool can_hand_early(const Peer& peer, const Context& send) const noexcept;
  void enqueue(Peer& peer, Context& send);
  bool flush_backlog(Held& held, Connection& route);
  static bool can_start(const Connection& route, const Context& send) noexcept;
  void start_send(Held& held, Connection& route, Context& send);

  // receive.cpp
  std::optional<const Peer*> source_of(const Transfer& transfer);
  void deliver(Held& held, Context& receive, Connection* from, const Header& header, Bytes payload);
  void park(Held& held, Connection& from, Header header, Bytes payload);
  void deliver(Held& held, Context& receive, Parked& message);

  // rendezvous.cpp
  static size_t offer_size(const Context& send) noexcept;
  void send_offer(Held& held, Connection& route, Context& send);
  void start_pull(Context& receive, Connection& from, const Offer& offer);
  bool post_pulls(Connection& connection);
  void answer(Context& receive, Connection& connection) noexcept;
  bool post_answers(Held& held, Connection& connection);
  void on_done(Held& held, Connection& connection, const Header& header);

  // probe.cpp
  Status peek(Held& held, const Transfer& transfer);

  Progress progress_;  // first, so that registrations outlive the queue pairs
  Peers peers_;
  Completions* tx_ = nullptr;
  Completions* rx_ = nullptr;
  bool directed_;
  bool stopping_ = false;
  size_t backlog_limit_;
  size_t handed_early_ = 0;  // over all peers
  std::chrono::seconds linger_;
  List<Connection, Stalled> stalled_;
  std::array<Lane, kMaxRails> lanes_;
  Inbox inbox_;
  Rails rails_;
  Connector connector_;
};

}  // namespace weft::verbs::rdm
