#pragma once

#include "prov/rdm/flow.hpp"

// Repeats a read or write through the target's CPU, for a link that cannot reach its memory. It has
// to come before the packets that are resent, so it cannot be the Requester's, whose packets have
// numbers. These cost no credit, and so go one at a time.
//
// The Access's `posted` is what has been requested, and its `fetched` what has been answered.
namespace weft::rdm::emulation {

// Sends the next request if that is due. Returns whether the operation has ended, with its status.
bool advance(Flow& flow, Context& rma) noexcept;
inline bool awaits_reply(const Context& rma) noexcept {
  return rma.access->posted != rma.access->fetched;
}
void on_reply(Flow& flow, Context& rma, const Header& reply, Bytes fetched) noexcept;

}  // namespace weft::rdm::emulation
