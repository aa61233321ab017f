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

  // Whether a send may go in one packet.
  bool takes(const Context& send) const noexcept {
    if (throttled_ && (send.flags & FI_INJECT) == 0) return false;
    if (send.device) return send.capacity <= payload_limit(send, flow_.limits().eager_size);
    return send.capacity <= flow_.limits().eager_size ||
           (send.capacity <= flow_.limits().long_size &&
            flow_.link().takes_long_packet(send.iovs()));
  }
  bool is_throttled() const noexcept { return throttled_; }
  void on_throttle(const Header& header) noexcept { throttled_ = header.data != 0; }
  // Has the peer keep the payloads of its further messages until they are matched, or stop that.
  void throttle_peer(bool throttle) noexcept;

  bool start(Held& held, Context& send) noexcept;
  // Ends the sends of a flush, which only now have been posted.
  void on_flushed(Held& held) noexcept;
  void on_completed(Held& held, Context& send) noexcept;
  void on_packet(Held& held, const Header& ack) noexcept;
  // The sends that the receiver may not have matched yet.
  List<Context>& unmatched() noexcept { return awaiting_ack_; }

  // Ends a receive that has its data, once its kAck is posted: the application may make no more
  // progress after that.
  void acknowledge(Context& receive) noexcept;
  bool flush(Held& held) noexcept;

  bool idle() const noexcept {
    return with_link_ == 0 && awaiting_ack_.empty() && confirmation_due_.empty();
  }
  bool owes_acks() const noexcept { return !ack_due_.empty(); }
  void abort(Held& held) noexcept;
  void list_waits(WaitList& waits, const Source& peer);

 private:
  bool flush_confirmations() noexcept;

  SendIds& ids_;
  uint32_t with_link_ = 0;
  bool throttled_ = false;
  bool throttles_peer_ = false;
  bool peer_knows_ = true;
  List<Context> in_flush_;
  List<Context> confirmation_due_;  // on a link whose completions do not show an arrival
  List<Context> awaiting_ack_;
  List<Context> ack_due_;  // receives
};

}  // namespace weft::rdm
