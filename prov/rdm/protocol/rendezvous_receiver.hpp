#pragma once

#include "prov/rdm/protocol/protocol.hpp"

namespace weft::rdm {

// The receiver's side of the rendezvous, which rendezvous_sender.hpp draws. It takes as much of the
// message as the receive has room for.
class RendezvousReceiver : Protocol {
 public:
  RendezvousReceiver(Flow& flow, Reporter& reporter) noexcept : Protocol(flow, reporter) {}

  // The receive has matched an RTS with these header flags, and has taken its id.
  void start(Held& held, Context& receive, uint8_t flags, const Rts& rts) noexcept;
  void on_packet(const Header& header, Bytes data) noexcept;
  void on_completed(Context& receive, bool done) noexcept;
  // Returns whether one of its reads was at fault.
  bool on_link_closed(const Outcome& outcome) noexcept;
  bool flush(Held& held) noexcept;

  bool idle() const noexcept { return count_ == 0; }
  bool owes_fins() const noexcept { return !lists_[static_cast<size_t>(State::kFinDue)].empty(); }
  void abort(Held& held) noexcept;
  void list_waits(WaitList& waits, const Source& peer);

 private:
  enum class State : uint8_t {
    kMatched,
    kStriping,       // its pieces are read over several links
    kReadDue,        // it waits for room on the link
    kCtsDue,         // it cannot be read, and waits for a credit to say so
    kReceivingData,  // it has sent a CTS
    kFinDue,         // it has its data or has failed, and ends once its FIN is posted
    kCutShort,       // its read has come back from a link that has not closed yet
    kReading,        // the link has it
  };
  enum class Input : uint8_t { kStriped, kPinned, kUnreadable, kPosted, kReturned, kOver };

  static State transition(State from, Input input) noexcept;
  // Moves the receive to its next state and to that state's list.
  void step(Context& receive, Input input) noexcept;
  List<Context>& in(State state) noexcept { return lists_[static_cast<size_t>(state)]; }

  Input prepare(Context& receive) noexcept;
  void on_share(Context& receive, Bytes payload) noexcept;
  void end_data(Context& receive) noexcept;
  void advance_stripes(Held& held) noexcept;
  bool send_fins(Held& held) noexcept;
  bool send_cts_packets() noexcept;
  bool post_reads() noexcept;

  size_t count_ = 0;
  std::array<List<Context>, static_cast<size_t>(State::kReading)> lists_;
};

}  // namespace weft::rdm
