#pragma once

#include "prov/verbs/channel/rail.hpp"

namespace weft::verbs::channel {

// A connection's receive buffers, on a rail that cannot share them. There is one for each credit
// and for each packet that costs none, so a peer that keeps to its credits always finds one.
// That holds only if a buffer is reposted before anything more is sent: any packet gives back the
// credits that are owed, and may spend those that a kCredit has just brought.
//
// The connection thread makes it, and it must outlast the queue pair.
class OwnReceives {
 public:
  // Also reserves room in a CQ for these and for `sends`.
  OwnReceives(const Rail& rail, size_t sends);
  OwnReceives(const OwnReceives&) = delete;
  OwnReceives& operator=(const OwnReceives&) = delete;
  ~OwnReceives() { cq_.vacate(reserved_); }

  uint32_t count() const noexcept { return count_; }
  ibv_cq* cq() const noexcept { return cq_.get(); }
  // Call before the peer can send.
  void post_all(ibv_qp* qp);

  // False for what an earlier queue pair of the same number has left in a CQ.
  bool owns(const ibv_wc& completion) const noexcept { return completion.wr_id >> 32 == serial_; }
  Bytes packet_of(const ibv_wc& completion) const noexcept {
    return {buffer(index_of(completion)), completion.byte_len};
  }
  Status repost(const ibv_wc& completion) noexcept { return post(index_of(completion)); }

 private:
  // A wr_id has the serial number in its high half, and its lowest bit clear.
  static uint32_t index_of(const ibv_wc& completion) noexcept {
    return static_cast<uint32_t>(completion.wr_id) >> 1;
  }
  std::byte* buffer(uint32_t index) const noexcept {
    return memory_.data() + index * rail_.stride();
  }
  Status post(uint32_t index) noexcept;

  const Rail& rail_;
  uint32_t count_;
  uint64_t serial_;
  size_t reserved_;
  Mapping memory_;
  Handle<ibv_mr> region_;
  CqChain::Cq& cq_;  // last, as only the destructor gives its room back
  ibv_qp* qp_ = nullptr;
};

}  // namespace weft::verbs::channel
