#pragma once

#include "prov/verbs/protection_domain.hpp"
#include "prov/verbs/scratch.hpp"

namespace weft::verbs::channel {

// One end of the transfer by which a closing endpoint leaves its last packets with a peer. It has a
// connection and a CQ of its own, so the two connection threads carry it out alone.
class Handover {
 public:
  using Data = std::shared_ptr<std::vector<std::byte>>;

  // The most that one may have, and that an endpoint's context keeps of all that have come.
  static constexpr size_t kMostBytes = 256 << 20;

  // `data` is what is to be sent, or the room for what will come. It must outlast the queue pair.
  Handover(const ProtectionDomain& protection, Data data);

  const Data& data() const noexcept { return data_; }
  ibv_qp_init_attr queue_attributes() const noexcept;
  // The first comes before accepting, and the second once the connection is established.
  void post_receives(ibv_qp* qp);
  void post_sends(ibv_qp* qp, Scratch* scratch);
  // kOk once all has arrived, and kAgain until then.
  Status poll() noexcept;

 private:
  // Every device takes a message of this size, and so both sides cut alike.
  static constexpr size_t kPiece = 1 << 20;

  uint32_t pieces() const noexcept {
    return static_cast<uint32_t>((data_->size() + kPiece - 1) / kPiece);
  }
  ibv_sge piece(size_t index) const noexcept;

  Data data_;
  Handle<ibv_mr> region_;
  Handle<ibv_cq> cq_;
  uint32_t due_ = 0;  // completions
};

}  // namespace weft::verbs::channel
