#pragma once

#include "prov/verbs/blocking_connect.hpp"
#include "prov/verbs/device.hpp"
#include "prov/verbs/scratch.hpp"
#include "util/address.hpp"

namespace weft::verbs {

// Owns an rdma_cm id and its queue pair. It is used, and destroyed, under the CmService's mutex.
// The calls that can fail throw.
class CmId {
 public:
  // What a connection request can carry on InfiniBand and RoCE, which is the least anywhere.
  static constexpr size_t kMaxData = 56;
  // A reply can carry more. It has to leave a gap after those bytes, for iWARP's ScratchOffer.
  static constexpr size_t kAfterGap = kMaxData + sizeof(ScratchOffer);
  static constexpr size_t kMaxReplyData = 196;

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
  // Tells the connection from others that have had its addresses. It is the same at both ends, once
  // they have their queue pairs and any scratch pages.
  uint32_t serial() const noexcept;

  // Returns false if the address is in use.
  bool try_bind(const Address& address);
  void bind(const Address& address);
  // On iWARP an id also needs its port from TCP, of which rdma_cm knows nothing. So for port 0
  // this takes one that is free in both. False if it has taken none.
  bool try_bind_tcp_port(const Device& device, const Address& address);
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
  // On iWARP: call this before connecting or accepting, and the second for the peer's acceptance.
  void offer_scratch(ScratchPage* page);
  void learn_scratch(const CmEvent& event) noexcept;
  // Whether the data of a rejection is that of our own request. No rejection names a ScratchOffer.
  static bool is_echo(const CmEvent& event) noexcept;
  // Of the accepting side: whether it may not send yet. It has to look again in a while.
  bool awaits_greeting() const noexcept { return iwarp_ && iwarp_->scratch.awaits_greeting(); }
  static constexpr std::chrono::milliseconds kGreetingPause{1};
  // Null if none was offered.
  Scratch* scratch() noexcept { return iwarp_ ? &iwarp_->scratch : nullptr; }

  void connect(CmService& service, const Device& device, Bytes data);
  void accept(const Device& device, Bytes data);
  // Returns false if the caller has given up.
  bool try_accept(const Device& device, Bytes data);
  // To a request in the UDP port space.
  void answer_lookup(uint32_t qp_number);
  void reject(Bytes data) noexcept;
  // Also moves the queue pair to the error state, which flushes it, whatever state it was in.
  void disconnect() noexcept;
  void fail_qp() noexcept;

 private:
  using PrivateData = std::array<std::byte, kMaxReplyData>;

  struct Iwarp {
    Scratch scratch;
    std::unique_ptr<BlockingConnect> connecting;
  };

  rdma_conn_param parameters(const Device& device, Bytes data, PrivateData& room) const noexcept;

  const Api* api_ = nullptr;
  Handle<rdma_cm_id> id_;
  // A request may allow fewer.
  uint8_t responder_resources_ = kReadsInFlight;
  uint8_t initiator_depth_ = kReadsInFlight;
  uint32_t requesters_qp_ = 0;  // not on iWARP
  ScratchOffer requesters_;
  std::unique_ptr<Iwarp> iwarp_;  // null until a scratch page has been offered
};

// The answer, with its log line, for a peer that a host-only device cannot reach.
Status refuse_remote_peer(const Address& peer);

}  // namespace weft::verbs
