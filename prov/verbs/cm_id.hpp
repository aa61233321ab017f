#pragma once

#include "prov/verbs/cm_service.hpp"
#include "prov/verbs/device.hpp"
#include "util/address.hpp"

namespace weft::verbs {

// Owns an rdma_cm id and its queue pair. It is used, and destroyed, under the CmService's mutex.
// The calls that can fail throw.
class CmId {
 public:
  // What a connection request can carry on InfiniBand and RoCE, which is the least anywhere.
  static constexpr size_t kMaxData = 56;

  CmId() = default;
  CmId(CmService& service, const Api& api, CmHandler& handler, uint8_t dscp,
       rdma_port_space space = RDMA_PS_TCP);
  explicit CmId(const CmEvent& request) noexcept;
  CmId(CmId&&) = default;
  CmId& operator=(CmId&& other) noexcept;
  ~CmId() { destroy_qp(); }

  explicit operator bool() const noexcept { return id_ != nullptr; }
  void set_handler(CmHandler& handler) noexcept { id_->context = &handler; }
  // Null while the id is bound to a wildcard or not at all.
  ibv_context* context() const noexcept { return id_->verbs; }
  Address local() const noexcept;
  Address peer() const noexcept;

  // Returns false if the address is in use.
  bool try_bind(const Address& address);
  void bind(const Address& address);
  void listen(int backlog);
  void resolve_address(const Address& source, const Address& destination);
  void resolve_route();

  ibv_qp* create_qp(const Device& device, ibv_pd* pd, ibv_qp_init_attr attr);
  ibv_qp* qp() const noexcept { return id_->qp; }
  void destroy_qp() noexcept;
  // Call once the connection is established.
  void shorten_rnr_delay() noexcept;

  // Before connecting or accepting: has the device give up on a silent peer within about this time.
  void limit_retries(std::chrono::milliseconds time) noexcept;
  void connect(const Device& device, Bytes data);
  void accept(const Device& device, Bytes data);
  // Returns false if the caller has given up.
  bool try_accept(const Device& device, Bytes data);
  // To a request in the UDP port space.
  void answer_lookup(uint32_t qp_number);
  void reject(Bytes data) noexcept;
  // Also moves the queue pair to the error state, which flushes it, whatever state it was in.
  void disconnect() noexcept;

 private:
  rdma_conn_param parameters(const Device& device, Bytes data) const noexcept;

  const Api* api_ = nullptr;
  Handle<rdma_cm_id> id_;
  // Reads in flight: more than this gains nothing, and a request may allow fewer.
  uint8_t responder_resources_ = 16;
  uint8_t initiator_depth_ = 16;
};

// The answer, with its log line, for a peer that a host-only device cannot reach.
Status refuse_remote_peer(const Address& peer);

}  // namespace weft::verbs
