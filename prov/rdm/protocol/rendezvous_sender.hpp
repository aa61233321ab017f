#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// The sender's side of a message that is too large for one packet, or whose receiver has
// no room for its payload.
//
//   sender                          receiver
//   exposes its buffers
//   RTS  ------------------------>  matches a receive, now or later
//                                   reads the buffers itself, or if it cannot:
//          <----------------------    CTS
//          DATA, DATA, ... ------->
//          or, between the GPUs of a host,
//          SHARE ----------------->   copies the data itself, or else sends another CTS
//   CANCEL, if asked ------------>  drops the RTS, unless it has matched
//        <------------------------  FIN
//   revokes the buffers' keys
//   reports the send
class RendezvousSender : Protocol {
 public:
  RendezvousSender(Flow& flow, Reporter& reporter, SendIds& ids) noexcept
      : Protocol(flow, reporter), ids_(ids) {}

  bool start(Held& held, Context& send) noexcept;
  void on_packet(Held& held, const Header& header);
  void on_completed(Held& held, Context& send) noexcept;
  void on_link_closed(Held& held) noexcept;
  bool flush(Held& held) noexcept;
  // Apart from flush(), so that the association can give newer operations their turn first.
  bool flush_data() noexcept;
  // The sends that the receiver may not have matched yet, and so could be cancelled.
  List<Context>& unmatched() noexcept { return in(State::kRtsSent); }

  bool idle() const noexcept { return count_ == 0; }
  void abort(Held& held) noexcept;
  void list_waits(WaitList& waits, const Source& peer);

 private:
  enum class State : uint8_t {
    kRtsSent,      // it waits for FIN or CTS
    kSendingData,  // it has had a CTS
    kDataSent,     // it waits for FIN
    kShared,       // it waits for FIN, or for a second CTS
    kRevokeDue,    // it has its verdict, and waits for its pieces, or for room on the link
    kRevoking,     // the link has it
  };
  enum class Input : uint8_t { kCts, kShareSent, kLastDataSent, kVerdict, kRevokePosted };

  static std::optional<State> transition(State from, Input input) noexcept;
  // Moves the send to its next state and to that state's list. False if there is no such step.
  bool step(Context& send, Input input) noexcept;
  List<Context>& in(State state) noexcept { return lists_[static_cast<size_t>(state)]; }

  bool send_rts(const Context& send, const Exposure& exposure, uint64_t head) noexcept;
  void on_cts(Held& held, Context& send, const Header& cts);
  bool send_share(Context& send) noexcept;
  bool send_data(Context& send) noexcept;
  void conclude(Held& held, Context& send, Status verdict) noexcept;
  void finish(Held& held, Context& send) noexcept;

  SendIds& ids_;
  size_t count_ = 0;
  std::array<List<Context>, static_cast<size_t>(State::kRevoking)> lists_;
};

}  // namespace weft::rdm
