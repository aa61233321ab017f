#pragma once

#include "prov/rdm/protocol/protocol.hpp"
#include "prov/rdm/protocol/suspects.hpp"

namespace weft::rdm {

// Reads and writes that the link carries out. The target takes no part, except to report the CQ
// data of a write.
//
// A large one is striped. Nothing else starts meanwhile, so that it is overtaken by nothing.
//
// After a break they are repeated in their order, before any packet is resent. A write that may
// have landed is not repeated if the target could tell: a later packet that it has taken proves the
// write, and where writes are promised to be ordered among themselves, one that is still in doubt
// fails. Where links hide their faults, the operations are repeated one at a time, as Suspects.
// One whose memory the new link cannot reach is emulated.
class Rma : Protocol {
 public:
  Rma(Flow& flow, Reporter& reporter, uint64_t order) noexcept
      : Protocol(flow, reporter),
        orders_writes_((order & FI_ORDER_RMA_WAW) != 0),
        orders_rma_((order & (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)) != 0) {}

  // Makes a kRma a kRdma. If the link cannot reach its buffers, it becomes a kServed, or else its
  // status says why it fails.
  void prepare(Context& operation) noexcept;
  // Always takes the operation. False if flush() has to go on with it, before any other starts.
  bool start(Held& held, Context& operation) noexcept;
  bool flush(Held& held) noexcept;
  bool is_posting() const noexcept { return !due_.empty(); }
  void on_repeated(const Header& reply, Bytes fetched) noexcept;
  void on_completed(Held& held, Context& operation, bool done) noexcept;

  // Returns whether one of its operations was at fault.
  bool on_link_closed(Held& held, const Outcome& outcome) noexcept;
  // Returns whether nothing is left to repeat.
  bool repair(Held& held) noexcept;

  bool idle() const noexcept { return count_ == 0; }
  void abort(Held& held) noexcept;
  void list_waits(WaitList& waits, const Source& peer);

 private:
  // What an operation posts next, in order.
  enum class State : uint8_t { kDataDue, kNoticeDue, kConfirmationDue, kPosted };
  // What is known of its data.
  enum class Fate : uint8_t {
    kStriping,
    kFirstTry,
    kInDoubt,
    kToRepeat,  // on a link that has not been asked yet whether it can
    kRepeating,
    kEmulated,
    kWaitingItsTurn,
    kLanded
  };

  static Fate fate_of(const Context& operation) noexcept {
    return static_cast<Fate>(operation.access->fate);
  }
  // Only the first of those to repeat can be.
  Context* emulated() noexcept {
    const bool is = !to_repeat_.empty() && fate_of(to_repeat_.front()) == Fate::kEmulated;
    return is ? &to_repeat_.front() : nullptr;
  }
  static void set(Context& operation, Fate fate, State state) noexcept;
  State state_after(State state, const Context& operation) const noexcept;
  bool stripe(Held& held, Context& operation) noexcept;
  bool post_first_of(List<Context>& operations) noexcept;
  bool post(Context& operation, State state, bool last) noexcept;
  void sort_out(Context& operation, const Outcome& outcome) noexcept;
  bool advance_repair(Held& held, Context& first) noexcept;
  bool choose_way(Held& held, Context& first) noexcept;
  bool emulate(Held& held, Context& first) noexcept;
  bool repeat_alone(Context& first) noexcept;
  bool resolve_doubt(Held& held, Context& write) noexcept;
  void on_landed(Context& write) noexcept;
  void fail(Held& held, Context& operation, Status status) noexcept;

  bool orders_writes_;
  bool orders_rma_;
  bool needs_barrier_ = false;    // before a side link is used
  bool has_stray_write_ = false;  // in a kRepeat that a closed link may still bring to the peer
  Suspects suspects_;
  uint32_t count_ = 0;
  uint32_t repeats_with_link_ = 0;
  List<Context> due_;
  List<Context> returned_;  // by a link that has not closed yet
  List<Context> to_repeat_;
};

}  // namespace weft::rdm
