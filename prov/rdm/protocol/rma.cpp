#include "prov/rdm/protocol/rma.hpp"

namespace weft::rdm {

void Rma::prepare(Context& operation) noexcept {
  operation.kind = flow_.link().pin(operation) ? OpKind::kRdma : OpKind::kServed;
  operation.state = static_cast<uint8_t>(State::kDataDue);
}

// A write that has reached the peer's host may not be in its memory yet. By default a write
// promises to have reached the host, which not every link's completion shows.
auto Rma::state_after(State state, const Context& operation) const noexcept -> State {
  const uint64_t flags = operation.flags;
  if ((flags & FI_READ) != 0 || state == State::kConfirmationDue) return State::kPosted;
  if (state == State::kDataDue && (flags & FI_REMOTE_CQ_DATA) != 0) return State::kNoticeDue;
  const bool only_sent =
      (flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)) == FI_INJECT_COMPLETE;
  const bool confirmed =
      (flags & kProcessLevels) != 0 || !(flow_.limits().completes_on_arrival || only_sent);
  return confirmed ? State::kConfirmationDue : State::kPosted;
}

bool Rma::start(Context& operation) noexcept {
  for (auto state = static_cast<State>(operation.state); state != State::kPosted;) {
    const State next = state_after(state, operation);
    if (!post(operation, state, next == State::kPosted)) return false;
    state = next;
    operation.state = static_cast<uint8_t>(state);
  }
  ++with_link_;
  return true;
}

// A notice arrives after the write before it, and not at all if that fails.
bool Rma::post(Context& operation, State state, bool last) noexcept {
  Link& link = flow_.link();
  if (state == State::kConfirmationDue) return flow_.check(link.confirm(operation));
  if (state == State::kNoticeDue) {
    return flow_.send(
        {.header = {.op = Op::kWriteNotice, .tag = operation.capacity, .data = operation.data},
         .completes = last ? &operation : nullptr});
  }
  return flow_.check((operation.flags & FI_READ) != 0 ? link.read(operation)
                                                      : link.write(operation, last));
}

void Rma::on_packet(const Source& peer, const Header& notice) noexcept {
  reporter_.report_remote(peer, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, notice.tag,
                          notice.data);
}

void Rma::on_completed(Held& held, Context& operation) noexcept {
  --with_link_;
  finish_after_link(held, operation);
}

}  // namespace weft::rdm
