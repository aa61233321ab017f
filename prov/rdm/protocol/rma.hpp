#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// Reads and writes that the link carries out. The target takes no part, except to report the CQ
// data of a write.
class Rma : Protocol {
 public:
  Rma(Flow& flow, Reporter& reporter) noexcept : Protocol(flow, reporter) {}

  // Makes a kRma a kRdma. If the link cannot reach its buffers, it becomes a kServed, or else its
  // status says why it fails.
  void prepare(Context& operation) noexcept;
  bool start(Context& operation) noexcept;
  void on_packet(const Source& peer, const Header& notice) noexcept;
  void on_completed(Held& held, Context& operation) noexcept;

  bool idle() const noexcept { return with_link_ == 0; }

 private:
  // In order. Between two of them, the operation may have to wait at the front of the backlog.
  enum class State : uint8_t { kDataDue, kNoticeDue, kConfirmationDue, kPosted };

  State state_after(State state, const Context& operation) const noexcept;
  bool post(Context& operation, State state, bool last) noexcept;

  size_t with_link_ = 0;
};

}  // namespace weft::rdm
