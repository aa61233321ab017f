#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// Messages that fit in one packet, at both ends.
//
// The link copies the data, so by default a send is complete as soon as it is posted. With
// FI_TRANSMIT_COMPLETE it waits for the link, and with a higher level for the receiver's kAck.
class Eager : Protocol {
 public:
  Eager(Flow& flow, Reporter& reporter, SendIds& ids) noexcept
      : Protocol(flow, reporter), ids_(ids) {}

  bool start(Held& held, Context& send) noexcept;
  // Ends the sends of a flush, which only now are known to have been posted.
  void on_flushed(Held& held) noexcept;
  void on_completed(Held& held, Context& send) noexcept;
  void on_packet(Held& held, const Header& ack) noexcept;
  // The sends that the receiver may not have matched yet.
  List<Context>& unmatched() noexcept { return awaiting_ack_; }

  // Ends a receive that has its data, once its kAck is posted: the application may make no more
  // progress after that.
  void acknowledge(Context& receive) noexcept;
  bool flush(Held& held) noexcept;

  bool idle() const noexcept { return with_link_ == 0 && awaiting_ack_.empty(); }
  bool owes_acks() const noexcept { return !ack_due_.empty(); }
  void abort(Held& held) noexcept;
  void list_waits(WaitList& waits, const Source& peer);

 private:
  SendIds& ids_;
  size_t with_link_ = 0;
  List<Context> in_flush_;
  List<Context> awaiting_ack_;
  List<Context> ack_due_;  // receives
};

}  // namespace weft::rdm
