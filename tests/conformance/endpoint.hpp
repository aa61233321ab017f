#pragma once

#include <optional>

#include "tests/conformance/cm_link.hpp"

namespace weft::conformance {

inline constexpr uint32_t kQkey = 0x1234abcd;

// A work request that owns its scatter-gather list. It is signaled unless told otherwise.
class Request {
 public:
  Request(ibv_wr_opcode opcode, std::vector<ibv_sge> spans);

  Request& id(uint64_t id);
  Request& flags(unsigned flags);
  Request& unsignaled();
  Request& immediate(uint32_t value);
  Request& remote(uint64_t address, uint32_t rkey);
  Request& remote(const Memory& memory, size_t offset = 0);
  Request& operands(uint64_t compare_or_add, uint64_t swap = 0);
  Request& to(ibv_ah* address, const ibv_qp* qp, uint32_t qkey = kQkey);
  Request& binds(ibv_mw* window, uint32_t rkey, const ibv_mw_bind_info& range);
  Request& invalidates(uint32_t rkey);

  // Returns the error of ibv_post_send.
  int post_to(ibv_qp* qp) const;

 private:
  ibv_send_wr wr_;
  std::vector<ibv_sge> spans_;
};

inline Request send_of(ibv_sge span) { return {IBV_WR_SEND, {span}}; }

// The arguments of one ibv_modify_qp.
struct Transition {
  ibv_qp_attr attr;
  int mask;
};

struct Options {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap cap = {.max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 2, .max_recv_sge = 2};
  int cq_entries = 256;
  ibv_comp_channel* receive_channel = nullptr;
  ibv_srq* srq = nullptr;
  bool signal_all = false;
  uint64_t extended_operations = 0;  // if any, the QP comes from ibv_create_qp_ex
  ibv_cq* receive_cq = nullptr;      // in place of the endpoint's own
  ibv_cq* send_cq = nullptr;         // likewise
  unsigned access = kRemoteAccess;
  uint8_t timeout = 18;  // about a second, which an emulated CPU can need
  uint8_t rnr_retry = 7;
};

// A queue pair in RESET, with a CQ for each direction and a buffer.
class Endpoint {
 public:
  explicit Endpoint(const Device& device, const Options& options = {});

  ibv_qp* qp() const { return qp_.get(); }
  const ibv_qp_cap& granted() const { return options_.cap; }
  void destroy_qp() { REQUIRE(ibv_destroy_qp(qp_.release()) == 0); }

  // The transition into `state` with exactly the attributes that it requires.
  Transition transition(ibv_qp_state state, uint32_t peer = 0) const;
  int modify(Transition transition) const;
  void enter(ibv_qp_state state, uint32_t peer = 0) const;
  void bring_up(uint32_t peer = 0) const;
  // Brings both up.
  void connect(const Endpoint& peer) const;
  ibv_qp_state state() const;
  bool fails() const;

  void post(const Request& request) const { REQUIRE(request.post_to(qp()) == 0); }
  int try_receive(std::vector<ibv_sge> spans, uint64_t id = 0) const;
  void receive(ibv_sge span, uint64_t id = 0) const { REQUIRE(try_receive({span}, id) == 0); }
  void receive(uint64_t id = 0) const { receive(memory.span(0, Memory::kSize), id); }

  // The next completion, which must come and have this status.
  ibv_wc sent(ibv_wc_status status = IBV_WC_SUCCESS) const;
  ibv_wc received(ibv_wc_status status = IBV_WC_SUCCESS) const;
  ibv_wc perform(const Request& request, ibv_wc_status status = IBV_WC_SUCCESS) const;

  Memory memory;
  const Owned<ibv_cq> send_cq;
  const Owned<ibv_cq> receive_cq;

 private:
  Owned<ibv_qp> create_qp();

  const Device& device_;
  Options options_;
  Owned<ibv_qp> qp_;
  mutable std::optional<CmLink> link_;
};

// Two queue pairs in RTS, connected to each other if they are RC.
struct Pair {
  explicit Pair(const Device& device, const Options& first = {}, const Options& second = {});
  void connect() const;

  Endpoint a;
  Endpoint b;
};

std::optional<ibv_wc> next_completion(ibv_cq* cq, std::chrono::milliseconds limit = kDeadline);
inline bool stays_empty(const Owned<ibv_cq>& cq) {
  return !next_completion(cq.get(), kQuietPeriod);
}

}  // namespace weft::conformance
