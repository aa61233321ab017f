#include "tests/conformance/endpoint.hpp"

#include <arpa/inet.h>

namespace weft::conformance {
namespace {

bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

int required_attributes(ibv_qp_type type, ibv_qp_state state) {
  const bool reliable = type == IBV_QPT_RC;
  if (state == IBV_QPS_INIT) {
    return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
  }
  if (state == IBV_QPS_RTR && reliable) {
    return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  }
  if (state == IBV_QPS_RTS && reliable) {
    return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
  }
  return state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
}

ibv_wc expect_completion(ibv_cq* cq, ibv_wc_status status) {
  const std::optional<ibv_wc> completion = next_completion(cq);
  REQUIRE(completion.has_value());
  const std::string actual = ibv_wc_status_str(completion->status);
  REQUIRE(actual == ibv_wc_status_str(status));
  return *completion;
}

}  // namespace

Request::Request(ibv_wr_opcode opcode, std::vector<ibv_sge> spans)
    : wr_{.opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, spans_(std::move(spans)) {}

Request& Request::id(uint64_t id) {
  wr_.wr_id = id;
  return *this;
}

Request& Request::flags(unsigned flags) {
  wr_.send_flags |= flags;
  return *this;
}

Request& Request::unsignaled() {
  wr_.send_flags &= ~IBV_SEND_SIGNALED;
  return *this;
}

Request& Request::immediate(uint32_t value) {
  wr_.imm_data = htonl(value);
  return *this;
}

Request& Request::remote(uint64_t address, uint32_t rkey) {
  if (is_atomic(wr_.opcode)) {
    wr_.wr.atomic.remote_addr = address;
    wr_.wr.atomic.rkey = rkey;
  } else {
    wr_.wr.rdma = {address, rkey};
  }
  return *this;
}

Request& Request::remote(const Memory& memory, size_t offset) {
  return remote(memory.address(offset), memory.rkey());
}

Request& Request::operands(uint64_t compare_or_add, uint64_t swap) {
  wr_.wr.atomic.compare_add = compare_or_add;
  wr_.wr.atomic.swap = swap;
  return *this;
}

Request& Request::to(ibv_ah* address, const ibv_qp* qp, uint32_t qkey) {
  wr_.wr.ud = {address, qp->qp_num, qkey};
  return *this;
}

Request& Request::binds(ibv_mw* window, uint32_t rkey, const ibv_mw_bind_info& range) {
  wr_.bind_mw = {window, rkey, range};
  return *this;
}

Request& Request::invalidates(uint32_t rkey) {
  wr_.invalidate_rkey = rkey;
  return *this;
}

int Request::post_to(ibv_qp* qp) const {
  std::vector<ibv_sge> spans = spans_;
  ibv_send_wr wr = wr_;
  wr.sg_list = spans.data();
  wr.num_sge = static_cast<int>(spans.size());
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &wr, &bad);
}

Endpoint::Endpoint(const Device& device, const Options& options)
    : memory(device.pd()),
      send_cq(device.create_cq(options.cq_entries)),
      receive_cq(device.create_cq(options.cq_entries, options.receive_channel)),
      device_(device),
      options_(options),
      qp_(create_qp()) {}

Owned<ibv_qp> Endpoint::create_qp() {
  ibv_qp_init_attr_ex init{
      .send_cq = options_.send_cq != nullptr ? options_.send_cq : send_cq.get(),
      .recv_cq = options_.receive_cq != nullptr ? options_.receive_cq : receive_cq.get(),
      .srq = options_.srq,
      .cap = options_.cap,
      .qp_type = options_.type,
      .sq_sig_all = options_.signal_all,
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = device_.pd(),
      .send_ops_flags = options_.extended_operations};
  if (init.send_ops_flags != 0) init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  // Given only a protection domain, this calls ibv_create_qp.
  auto qp = own(ibv_create_qp_ex(device_.context(), &init), ibv_destroy_qp);
  options_.cap = init.cap;
  return qp;
}

Transition Endpoint::transition(ibv_qp_state state, uint32_t peer) const {
  return {{.qp_state = state,
           .path_mtu = IBV_MTU_1024,
           .qkey = kQkey,
           .rq_psn = 77,
           .sq_psn = 77,
           .dest_qp_num = peer,
           .qp_access_flags = options_.access,
           .ah_attr = device_.address(),
           .max_rd_atomic = 4,
           .max_dest_rd_atomic = 4,
           .min_rnr_timer = 12,
           .port_num = kPort,
           .timeout = options_.timeout,
           .retry_cnt = 6,
           .rnr_retry = options_.rnr_retry},
          IBV_QP_STATE | required_attributes(options_.type, state)};
}

int Endpoint::modify(Transition transition) const {
  return ibv_modify_qp(qp(), &transition.attr, transition.mask);
}

void Endpoint::enter(ibv_qp_state state, uint32_t peer) const {
  REQUIRE(modify(transition(state, peer)) == 0);
}

void Endpoint::bring_up(uint32_t peer) const {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) enter(state, peer);
}

void Endpoint::connect(const Endpoint& peer) const {
  if (device_.is_soft_iwarp()) {
    link_.emplace(*qp(), *peer.qp());
  } else {
    bring_up(peer.qp()->qp_num);
    peer.bring_up(qp()->qp_num);
  }
}

ibv_qp_state Endpoint::state() const {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  if (ibv_query_qp(qp(), &attr, IBV_QP_STATE, &init) != 0) FAIL("ibv_query_qp failed");
  return attr.qp_state;
}

bool Endpoint::fails() const {
  return eventually([this] { return state() == IBV_QPS_ERR; });
}

int Endpoint::try_receive(std::vector<ibv_sge> spans, uint64_t id) const {
  ibv_recv_wr wr{.wr_id = id, .sg_list = spans.data(), .num_sge = static_cast<int>(spans.size())};
  ibv_recv_wr* bad = nullptr;
  return ibv_post_recv(qp(), &wr, &bad);
}

ibv_wc Endpoint::sent(ibv_wc_status status) const {
  INFO("on the send queue");
  return expect_completion(send_cq.get(), status);
}

ibv_wc Endpoint::received(ibv_wc_status status) const {
  INFO("on the receive queue");
  return expect_completion(receive_cq.get(), status);
}

ibv_wc Endpoint::perform(const Request& request, ibv_wc_status status) const {
  post(request);
  return sent(status);
}

Pair::Pair(const Device& device, const Options& first, const Options& second)
    : a(device, first), b(device, second) {
  connect();
}

void Pair::connect() const { a.connect(b); }

std::optional<ibv_wc> next_completion(ibv_cq* cq, std::chrono::milliseconds limit) {
  ibv_wc completion{};
  int count = 0;
  if (!eventually([&] { return (count = ibv_poll_cq(cq, 1, &completion)) != 0; }, limit)) return {};
  REQUIRE(count == 1);
  return completion;
}

}  // namespace weft::conformance
