#pragma once

#include "prov/verbs/domain.hpp"
#include "prov/verbs/msg/connection_data.hpp"
#include "prov/verbs/route_lookup.hpp"

namespace weft::verbs::msg {

// The connection of a MSG endpoint: a state machine that the application's calls and rdma_cm's
// events advance. It owns the rdma_cm id and its queue pair, and writes connection events to an EQ.
//
// Events arrive on the connection thread, so the id and all changes of state are under the
// CmService's mutex. The public methods take that mutex, except those that only read the state.
class Connection final : private CmHandler {
 public:
  // `endpoint` is the fid that EQ entries will name.
  Connection(Domain& domain, struct fid& endpoint, uint8_t dscp) noexcept
      : domain_(domain), endpoint_(endpoint), dscp_(dscp) {}
  // Rejects a request that was not accepted, and drops the EQ entries that were not read.
  ~Connection();

  // Takes over the connection request or the passive endpoint's address that `info.handle` names.
  // Without a handle, binds to the info's source address.
  void open(const fi_info& info);
  void set_name(const void* address, size_t size);
  Address local() const;
  // The caller holds the CmService's mutex.
  Address local_unlocked() const noexcept { return id_.local(); }
  // Returns a blank address while the peer is unknown.
  Address peer() const;

  ibv_qp* create_qp(const ibv_qp_init_attr& attr);
  void destroy_qp() noexcept;
  // It may be used while can_send().
  Scratch* scratch() noexcept { return id_.scratch(); }

  // It is open from when the peer can send until the connection ends.
  RelayGate::Pass& pass() noexcept { return pass_; }

  // The outcome is reported to `eq`, which must outlive the connection.
  void connect(const Address& peer, const ConnectionData& data, Eq& eq);
  void accept(const ConnectionData& data, Eq& eq);
  // Both of these disconnect, which flushes the queue pair. close() is for the application's
  // request, and FI_SHUTDOWN follows with rdma_cm's event. abort() is for a failure, and reports
  // FI_SHUTDOWN at once, since a silent host would never cause that event.
  void close() noexcept;
  void abort();

  bool started() const noexcept { return !is_one_of(State::kIdle, State::kRequested); }
  bool in_handshake() const noexcept { return is_one_of(State::kConnecting, State::kAccepting); }
  // Whether it ended so long ago that the device has flushed all that it will.
  bool has_settled() const noexcept { return has_settled_.load(std::memory_order_relaxed); }
  bool established() const noexcept { return state_ == State::kConnected; }
  // The accepting side may receive a message, and reply to it, before its FI_CONNECTED event.
  bool can_send() const noexcept { return is_one_of(State::kConnected, State::kAccepting); }

 private:
  enum class State {
    kIdle,          // Bound to an address, with no peer.
    kRequested,     // Opened for a peer's request, which has not been accepted yet.
    kConnecting,    // From fi_connect until rdma_cm reports the outcome.
    kAccepting,     // From fi_accept until rdma_cm reports the outcome.
    kConnected,     // FI_CONNECTED has been reported.
    kShuttingDown,  // Disconnected by this side. FI_SHUTDOWN has not been reported yet.
    kEnded
  };

  bool is_one_of(State first, State second) const noexcept {
    const State state = state_.load(std::memory_order_acquire);
    return state == first || state == second;
  }
  std::mutex& mutex() const noexcept { return domain_.fabric().cm().mutex(); }
  const Device& device() const noexcept { return domain_.protection().device; }

  // The methods below run under the mutex.
  void bind(const Address& address);
  void require_state(State state, const char* otherwise) const;
  void begin_handshake(Eq& eq) noexcept;
  void on_event(const CmEvent& event) override;
  void on_timer() override;
  void finish_accepting();
  void report_connected(Bytes data);
  void on_lookup(Status status);
  void on_handshake_event(const CmEvent& event);
  void fail_handshake(Status status, int device_error, Bytes data);
  void disconnect() noexcept;
  void end();

  Domain& domain_;
  struct fid& endpoint_;
  uint8_t dscp_;
  Eq* eq_ = nullptr;  // Null until connect() or accept().
  std::atomic<State> state_{State::kIdle};
  std::atomic<bool> has_settled_{false};
  Deadline greeting_deadline_;
  ConnectionData request_data_;  // Kept until the route is resolved and the request can be sent.
  RelayGate::Pass pass_{domain_.relay_gate()};
  CmId id_;
  RouteLookup lookup_{domain_.fabric().cm(), *this, id_};
};

}  // namespace weft::verbs::msg
