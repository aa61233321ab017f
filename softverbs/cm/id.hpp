#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <unordered_map>

#include "softverbs/cm/ports.hpp"
#include "softverbs/cm/socket.hpp"
#include "softverbs/event_queue.hpp"
#include "softverbs/qp.hpp"
#include "util/per_process.hpp"

namespace weft::softverbs {

struct CmEvent : rdma_cm_event {
  std::array<std::byte, CmMessage::kReplyData> data;
};

class CmId;

// Applications also destroy an id's queue pair behind its back. Under the device's mutex.
struct QpOwners : std::unordered_map<const ibv_qp*, CmId*> {};

class CmChannel : public rdma_event_channel {
 public:
  CmChannel() : rdma_event_channel{} { fd = events.fd(); }

  const std::shared_ptr<Device> device = per_process<Device>();
  EventQueue<std::unique_ptr<CmEvent>> events;
};

// What the peer's request or reply said.
struct Terms {
  uint32_t qp_number = 0;  // zero until it has spoken
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retries = 0;
  uint8_t rnr_retries = 0;
  bool by_hand = false;  // its application connects the queue pair, with ibv_modify_qp
};

// A listener or one end of a connection. Every member runs under the device's mutex.
//
//   connecting side                        listening side
//   connect()      -- request, segments -> CONNECT_REQUEST
//   (event taken) <-- reply, segment   --  accept()
//   ESTABLISHED    -- ready            ->  ESTABLISHED
//   disconnect()   -- end of stream    ->  DISCONNECTED, as when the process dies
//
// In the UDP port space nothing is connected: the reply only names a UD queue pair.
class CmId final : public rdma_cm_id, public ListHook<>, private Watcher {
 public:
  // Without a channel the id is synchronous, and has one of its own.
  CmId(CmChannel* events, void* user_context, rdma_port_space space);
  ~CmId();

  Device& device() const noexcept { return *device_; }
  std::shared_ptr<Device> share_device() const noexcept { return device_; }
  bool synchronous() const noexcept { return own_channel_ != nullptr; }
  bool datagrams() const noexcept { return ps == RDMA_PS_UDP; }
  bool listening() const noexcept { return state_ == State::kListening; }
  const Terms& peer() const noexcept { return peer_; }

  // Takes the queued events along.
  void migrate(CmChannel* events);
  void adopt_qp(ibv_qp& adopted);
  ibv_qp* release_qp() noexcept;

  void bind(const Address& address);
  void listen();
  void resolve_address(const std::optional<Address>& source, const Address& destination,
                       std::chrono::milliseconds timeout);
  void resolve_route();
  void connect(const rdma_conn_param& param);
  void accept(const rdma_conn_param& param);
  void reject(Bytes data);
  void disconnect();
  void notify();
  void establish();

  // The application is taking one of this id's events.
  void on_event_taken(CmEvent& taken) noexcept;
  void withdraw_events() noexcept;

  std::atomic<uint32_t> unacknowledged_events{0};
  bool v6_only = false;
  uint8_t ack_timeout = 14;
  std::optional<ibv_qp_init_attr> request_qp;  // what a passive endpoint gives each new id

 private:
  enum class State {
    kIdle,
    kListening,
    kAddressResolved,
    kRouteResolved,
    kAwaitingReply,
    kReplied,
    kAwaitingRequest,
    kRequested,
    kAwaitingReady,
    kEstablished,
    kClosed,
  };

  // Calls a member of the id after a while. That has to destroy it.
  class Delay final : Watcher {
   public:
    Delay(CmId& id, std::chrono::milliseconds time, void (CmId::*then)());
    ~Delay() { id_.device().agent().unwatch(timer_.get()); }

   private:
    void on_readable() override;

    CmId& id_;
    void (CmId::*then_)();
    Fd timer_;
  };

  // The reasons of the InfiniBand connection manager, which REJECTED carries as its status.
  // iWARP has an errno there.
  static int no_listener() noexcept { return profile().iwarp ? -ECONNRESET : 8; }
  static int rejected_by_peer() noexcept { return profile().iwarp ? -ECONNREFUSED : 28; }
  static constexpr int kStaleConnection = 10;

  void require(State state) const;
  void set_source(const Address& address) noexcept;
  void set_destination(const Address& address) noexcept;
  CmChannel& events() const noexcept { return static_cast<CmChannel&>(*channel); }
  bool is_unclaimed(const rdma_cm_id& id) const noexcept {
    const auto& other = static_cast<const CmId&>(id);
    return other.linked() && other.listener_ == this;
  }
  void connect_qp() noexcept;
  int connection() const noexcept { return link_ ? link_->socket() : socket_.get(); }
  CmMessage offer(CmMessage::Kind kind, const rdma_conn_param& param, size_t limit) const;
  void report(rdma_cm_event_type type, int status = 0, const CmMessage* message = nullptr);
  void hang_up() noexcept;

  void on_address_resolved();
  void on_readable() override;
  void accept_socket();
  void on_request(Incoming& incoming);
  void on_message(Incoming& incoming);
  void take_terms(const Incoming& incoming);
  void on_ready();
  void on_established();
  void on_end();
  void on_no_answer();
  void lay_cable() noexcept;

  // lookup.cpp
  void look_up(const CmMessage& request);
  void on_lookup_reply(const Incoming& incoming);

  const std::shared_ptr<Device> device_ = per_process<Device>();
  const std::shared_ptr<QpOwners> owners_ = per_process<QpOwners>();
  std::shared_ptr<CmChannel> own_channel_;
  State state_ = State::kIdle;
  BoundPort port_;
  Fd socket_;  // until the link takes it over
  Fd spare_;   // lets a listener turn a caller away when descriptors have run out
  pid_t peer_pid_ = 0;
  std::shared_ptr<Link> link_;
  Terms peer_;
  std::unique_ptr<Delay> delay_;
  CmId* listener_ = nullptr;
  std::vector<Fd> unanswered_;  // callers that came while the device was offline
  List<CmId> unclaimed_;        // a listener owns new ids until the application takes their request
};

}  // namespace weft::softverbs
