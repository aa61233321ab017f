#pragma once

#include <rdma/rdma_cma.h>

#include <memory>

#include "softverbs/cm/socket.hpp"
#include "softverbs/event_queue.hpp"
#include "softverbs/qp.hpp"
#include "util/per_process.hpp"

namespace weft::softverbs {

struct CmEvent : rdma_cm_event {
  std::array<std::byte, CmMessage::kReplyData> data;
};

class CmChannel : public rdma_event_channel {
 public:
  CmChannel() : rdma_event_channel{} { fd = events.fd(); }

  const std::shared_ptr<Device> device = per_process<Device>();
  EventQueue<std::unique_ptr<CmEvent>> events;
};

// A listener or one end of a connection. Every member runs under the device's mutex.
//
//   connecting side                        listening side
//   connect()      -- request, segments -> CONNECT_REQUEST
//   (event taken) <-- reply, segment   --  accept()
//   ESTABLISHED    -- ready            ->  ESTABLISHED
//   disconnect()   -- end of stream    ->  DISCONNECTED, as when the process dies
class CmId final : public rdma_cm_id, public ListHook<>, private Agent::Watcher {
 public:
  CmId(CmChannel& events, void* user_context) noexcept;
  ~CmId();

  Device& device() const noexcept { return *events_.device; }

  void bind(const Address& address);
  void listen();
  void resolve_address(const std::optional<Address>& source, const Address& destination);
  void resolve_route();
  void connect(const rdma_conn_param& param);
  void accept(const rdma_conn_param& param);
  void reject(Bytes data);
  void disconnect();

  // The application is taking one of this id's events.
  void on_event_taken(CmEvent& taken) noexcept;
  void withdraw_events() noexcept;

  std::atomic<uint32_t> unacknowledged_events{0};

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

  // The reasons of the InfiniBand connection manager, which REJECTED carries as its status.
  static constexpr int kNoListener = 8;
  static constexpr int kRejectedByPeer = 28;

  void require(State state) const;
  void set_source(const Address& address) noexcept;
  void set_destination(const Address& address) noexcept;
  Qp& queue_pair() const;
  int connection() const noexcept { return link_ ? link_->socket() : socket_.get(); }
  CmMessage offer(CmMessage::Kind kind, const rdma_conn_param& param, size_t limit) const;
  void report(rdma_cm_event_type type, int status = 0, const CmMessage* message = nullptr);
  void hang_up() noexcept;

  void on_readable() override;
  void accept_socket();
  void on_request(Incoming& incoming);
  void on_message(Incoming& incoming);
  void on_end();

  CmChannel& events_;
  State state_ = State::kIdle;
  Fd socket_;  // until the link takes it over
  Fd port_;    // holds a bound port
  Fd spare_;   // lets a listener turn a caller away when descriptors have run out
  pid_t peer_pid_ = 0;
  std::shared_ptr<Link> link_;
  CmId* listener_ = nullptr;
  List<CmId> unclaimed_;  // a listener owns new ids until the application takes their request
};

}  // namespace weft::softverbs
